"""A fleet on a real Dask scheduler and its workers, which the tests start on the loopback."""

import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from rig import quick, recording

import whyworld
from whyworld.api.fleet.jobs import Job

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")

from whyworld.api.fleet.cluster import on_cluster  # noqa: E402

# Only a hang reaches it.
PATIENCE = 300


@pytest.fixture
def cluster(tmp_path):
    """The scheduler runs in this process, and gives a job up once it has killed a second worker."""
    paths = os.pathsep.join(str(Path(path).absolute()) for path in sys.path)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.scheduler.allowed-failures": 1}))
        local = distributed.LocalCluster(n_workers=0, host="127.0.0.1", scheduler_kwargs=loopback)
        address = stack.enter_context(local).scheduler_address
        client = stack.enter_context(distributed.Client(address, set_as_default=False))

        def start(count):
            words = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
            words += ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
            words += ["--nthreads=1", f"--local-directory={tmp_path}"]
            workers = {}
            for name in map(str, range(count)):
                environment = {**os.environ, "PYTHONPATH": paths}
                worker = subprocess.Popen(
                    [*words, f"--name=w{name}"], env=environment, cwd=tmp_path
                )
                stack.callback(worker.wait)
                stack.callback(worker.kill)
                workers[f"w{name}"] = worker
            client.wait_for_workers(count, PATIENCE)
            return workers

        yield SimpleNamespace(address=address, scheduler=local.scheduler, start=start)


def test_the_machines_of_a_killed_worker_are_fitted_by_the_other(cluster, tmp_path):
    workers, names = cluster.start(2), ["a", "b", "c"]
    table = pd.concat(recording(seed, 200).assign(unit=name) for seed, name in enumerate(names))
    table.to_csv(tmp_path / "history.csv", index=False)
    fleet = whyworld.Fleet(tmp_path / "models", scheduler=cluster.address)
    arguments = {"actions": "push", "effort": "quick", "settings": quick("auto")["settings"]}
    (victim,) = (one for one in cluster.scheduler.workers.values() if one.name == "w0")
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(fleet.fit, tmp_path / "history.csv", each="unit", **arguments)
        while not (victim.processing or running.done()):
            time.sleep(0.01)
        assert victim.processing, running.result()
        workers["w0"].kill()
        ranking = running.result(PATIENCE)
    assert [row["verdict"] for row in ranking.machines] == 3 * ["fitted"]
    assert [one.name for one in cluster.scheduler.workers.values()] == ["w1"]
    assert fleet.machines == names and fleet.model("a").variables == ["position", "speed"]


def test_a_machine_that_kills_its_workers_fails_and_a_lone_worker_still_does_the_work(cluster):
    class Fatal:
        def __iter__(self):
            os._exit(1)

    class Reporter:
        def __iter__(self):
            raise whyworld.DataError(os.getpid())

    workers = cluster.start(3)
    (fatal,) = on_cluster([Job("fit", "a", Fatal(), {}, None)], cluster.address)
    assert fatal.machine == "a" and "Each worker that tried it died" in fatal.error
    (survivor,) = cluster.scheduler.workers.values()
    (other,) = on_cluster([Job("fit", "b", Reporter(), {}, None)], cluster.address)
    assert other.error == str(workers[survivor.name].pid)


def test_an_address_without_a_scheduler_is_refused(tmp_path):
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        ours.bind(("127.0.0.1", 0))
        fleet = whyworld.Fleet(tmp_path, scheduler=f"tcp://127.0.0.1:{ours.getsockname()[1]}")
        with pytest.raises(whyworld.SettingError, match="No Dask scheduler answers"):
            fleet.fit({"a": recording(0)})
