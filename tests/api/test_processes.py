"""One fit, shared by two real processes on the loopback address."""

import ipaddress
import json
import re
import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from rig import COLUMNS, quick
from safetensors.numpy import load_file

import whyworld

# The command, which also tells the recordings that it opens, and its windows of each batch.
COMMAND = """
import sys
from whyworld.cli import main
from whyworld.data.windows import WindowSource

def windows(self, starts, read=WindowSource.windows):
    if starts.ndim == 3:
        print("windows:", starts.shape[-1], file=sys.stderr)
    return read(self, starts)

def opened(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".csv"):
        print("opened:", arguments[0], file=sys.stderr)

WindowSource.windows = windows
sys.addaudithook(opened)
main()
"""


def test_two_processes_read_half_each_and_give_the_result_of_one(logs, tmp_path):
    # JAX's processes also talk on whatever address the machine's name has.
    if not ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
        pytest.skip("this machine's name is not that of the loopback address")
    with socket.create_server(("127.0.0.1", 0)) as free:
        coordinator = f"127.0.0.1:{free.getsockname()[1]}"
    options = quick("rssm")
    options["settings"] |= {"steps": 100, "batch": 6}
    command = [sys.executable, "-c", COMMAND, "fit", logs.runs, "--method=rssm", "--effort=quick"]
    command += [f"--{name}={value}" for name, value in COLUMNS.items()]
    command += [f"--set={name}={value}" for name, value in options["settings"].items()]
    command += ["--json", f"--coordinator={coordinator}", "--processes=2"]
    with ExitStack() as stack:
        processes = []
        for rank in range(2):
            own = [f"--process-id={rank}", f"--output={tmp_path}/{rank}.safetensors"]
            pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
            processes.append(
                stack.enter_context(subprocess.Popen(command + own, text=True, **pipes))
            )
            stack.callback(processes[-1].kill)
        printed = [process.communicate(timeout=600) for process in processes]
    for process, (_, errors) in zip(processes, printed, strict=True):
        assert process.returncode == 0, errors
        assert "windows: 3" in errors and "windows: 6" not in errors
    first, second = (set(re.findall(r"opened: (.*)", errors)) for _, errors in printed)
    assert first and second and not first & second
    assert first | second == set(map(str, logs.runs.rglob("*.csv")))
    assert json.loads(printed[0][0])["method"] == "rssm" and not printed[1][0]
    assert [path.name for path in tmp_path.iterdir()] == ["0.safetensors"]

    whyworld.fit(logs.runs, output=tmp_path / "alone.safetensors", **COLUMNS, **options)
    shared, alone = (load_file(tmp_path / f"{name}.safetensors") for name in ("0", "alone"))
    assert shared.keys() == alone.keys()
    for name in (name for name in alone if name.startswith("world")):
        np.testing.assert_allclose(shared[name], alone[name], atol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"processes": 2}, "need --coordinator"),
        ({"coordinator": "localhost"}, "HOST:PORT"),
        ({"coordinator": "slurm", "processes": 2}, "srun"),
        ({"processes": 2, "process_id": 2, "coordinator": "127.0.0.1:{}"}, "from 0 to N - 1"),
        ({"processes": 2, "process_id": 0, "coordinator": "127.0.0.1:{}"}, "a free port"),
    ],
)
def test_a_mistake_is_told_before_any_waiting(options, message, logs):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        if "coordinator" in options:
            options = options | {
                "coordinator": options["coordinator"].format(taken.getsockname()[1])
            }
        with pytest.raises(whyworld.SettingError, match=message):
            whyworld.fit(logs.runs, **options)
