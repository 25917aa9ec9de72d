"""Jobs side by side in this computer's processes, through joblib."""

import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import redirect_stderr

from joblib import Parallel, cpu_count, delayed, parallel_config

from whyworld.api.fleet.jobs import Job, Outcome, perform

_DIED = (
    "Its process died, perhaps for lack of memory. Run this machine alone, or with fewer --workers."
)


def in_processes(
    machines: Iterable[str], job_of: Callable[[str], Job], workers: int | None
) -> Iterator[Outcome]:
    """Yield the machines' outcomes as they come. One worker is this process itself.

    A process that dies takes the pool with it. The jobs that were under way are then done one at a
    time, which shows whether any of them is to blame.
    """
    waiting, workers = deque(machines), workers or cpu_count()
    if workers == 1:
        yield from (perform(job_of(machine)) for machine in waiting)
        return
    # Given one process, joblib would use this one, which a job must not be able to bring down.
    workers = max(min(workers, len(waiting)), 2)
    started: dict[str, None] = {}

    def jobs() -> Iterator[Job]:
        while waiting:
            started[machine := waiting.popleft()] = None
            yield job_of(machine)

    while waiting:
        try:
            for outcome in _pooled(jobs(), workers):
                del started[outcome.machine]
                yield outcome
        except BrokenExecutor:
            while started:
                machine, _ = started.popitem()
                try:
                    yield from _pooled([job_of(machine)], workers)
                except BrokenExecutor:
                    yield Outcome(machine, error=_DIED)


def _pooled(jobs: Iterable[Job], workers: int) -> Iterator[Outcome]:
    """joblib keeps its processes from one job and call to the next, so each imports only once."""
    with parallel_config("loky", inner_max_num_threads=1):
        pool = Parallel(workers, return_as="generator_unordered", batch_size=1, max_nbytes=None)  # pyright: ignore[reportArgumentType]
    return pool(map(delayed(_quietly), jobs))  # pyright: ignore[reportReturnType]


def _quietly(job: Job) -> Outcome:
    """Cautions are in the result too. Printed by many processes, they would name no machine."""
    with redirect_stderr(io.StringIO()):
        return perform(job)
