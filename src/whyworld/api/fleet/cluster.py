"""Jobs on a Dask cluster, through joblib."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from typing import Any

from distributed import Client, KilledWorker
from joblib import Parallel, delayed
from joblib.parallel import ParallelBackendBase

from whyworld.api.fleet.jobs import Job, Outcome, perform
from whyworld.core.errors import SettingError
from whyworld.report.text import tell

_DIED = "Each worker that tried it died, perhaps for lack of memory. See the workers' logs."


def on_cluster(jobs: Iterable[Job], scheduler: str) -> Iterator[Outcome]:
    """Yield the jobs' outcomes as they come. The scheduler hands a dead worker's to another."""
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingError(
            f"No Dask scheduler answers at {scheduler}: {error}. Give the address that "
            "`dask scheduler` prints, such as tcp://HOST:8786."
        ) from None
    with client:
        if not client.nthreads():
            tell(f"Waiting for a worker to join {scheduler} ...")
            client.wait_for_workers(1)
        pool = Parallel(-1, _Backend(client), "generator_unordered", batch_size=1)  # pyright: ignore[reportArgumentType]
        try:
            yield from pool(map(delayed(perform), jobs))  # pyright: ignore[reportReturnType]
        except (CancelledError, OSError, ImportError) as error:
            raise SettingError(
                f"The cluster at {scheduler} failed: {error!r}. Check that it is up, with this "
                "version of whyworld on every worker, and run this again. What is done is kept."
            ) from None


class _Backend(ParallelBackendBase):
    """This backend stands in for joblib's own for Dask, which has two faults here.

    That one waits for ever on a job that the scheduler has given up, and it works in this process
    when the cluster has a single thread.
    """

    supports_retrieve_callback = True

    def __init__(self, client: Client) -> None:
        super().__init__(nesting_level=0)
        self._client, self._executor = client, client.get_executor(pure=False)

    def effective_n_jobs(self, n_jobs: int) -> Any:
        threads: Any = self._client.nthreads()
        return max(sum(threads.values()), 2)

    def submit(self, func: Any, callback: Callable[[Any], None] | None = None) -> Future[Any]:
        future = self._executor.submit(func)
        if callback is not None:
            future.add_done_callback(lambda done: callback((func, done)))
        return future

    def retrieve_result_callback(self, out: tuple[Any, Future[list[Outcome]]]) -> Any:
        batch, future = out
        try:
            return future.result()
        except KilledWorker:
            return [Outcome(job.machine, error=_DIED) for _, (job,), _ in batch.items]
