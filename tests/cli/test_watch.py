"""`whyworld watch`, as a user runs it."""

import io
import json
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from rig import recording

from whyworld.cli import main

HEALTHY = recording(7).to_csv(index=False)
STIFF = recording(8, stiffness=4).to_csv(index=False)
posix = pytest.mark.skipif(sys.platform == "win32", reason="signals and pipes differ")


@pytest.fixture
def watch(capsys, monkeypatch, model_file):
    def watch(*arguments, stdin="", status=0):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as stop:
            main(["watch", str(model_file), *map(str, arguments)])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return [json.loads(line) for line in printed.out.splitlines()], printed.err

    return watch


@contextmanager
def running(*arguments):
    command = [sys.executable, "-m", "whyworld", "watch", *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # A shell's background job ignores Ctrl-C, and would hand that down.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, text=True, **pipes) as process:
        # A command that hangs must fail its test rather than stall the run.
        deadline = threading.Timer(120, process.kill)
        deadline.start()
        try:
            yield process
        finally:
            deadline.cancel()
            process.kill()


def test_a_file_and_standard_input_give_the_same_alarms(watch, tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(HEALTHY + "oops\n" + STIFF)
    alarms, notes = watch(path, "--no-follow")
    assert alarms[0]["variable"] == "speed" and alarms[0]["row"] > 200
    assert "Garbled lines" in notes and "Watched 401 rows in 2 runs" in notes
    assert watch(stdin=path.read_text())[0] == watch("-", stdin=path.read_text())[0] == alarms
    assert watch(stdin=HEALTHY) == ([], "Watched 200 rows: 0 alarms.\n")


def test_a_missing_column_cannot_be_told_until_renaming_mends_it(watch):
    text = HEALTHY.replace("speed", "v")
    alarms, notes = watch(stdin=text)
    assert {alarm["verdict"] for alarm in alarms} == {"cannot tell"} and "speed" in notes
    assert watch("--rename", "v=speed", stdin=text)[0] == []
    assert "nowhere.csv cannot be read" in watch("nowhere.csv", status=2)[1]


@posix
def test_a_file_is_followed_until_ctrl_c(model_file, tmp_path):
    path = tmp_path / "log.csv"
    path.write_text(HEALTHY + "oops\n" + STIFF[:200])
    with running(model_file, path) as process:
        assert "Garbled lines" in process.stderr.readline()
        with path.open("a") as stream:
            stream.write(STIFF[200:])
        assert json.loads(process.stdout.readline())["row"] > 200
        (tmp_path / "new.csv").write_text(HEALTHY.partition("\n")[2].replace("\n0.5,", "\n,"))
        (tmp_path / "new.csv").replace(path)
        assert any("truncated or replaced" in line for line in process.stderr)
        assert "Empty times" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        notes = process.stderr.read()
        assert process.wait() == 0 and "Traceback" not in notes
        assert "Garbled lines, taken as missing rows: 1." in notes


@posix
def test_a_closed_pipe_ends_it_quietly(model_file):
    with running(model_file) as process:
        process.stdout.close()
        process.stdin.write(STIFF)
        process.stdin.flush()
        assert process.wait() == 0 and process.stderr.read().startswith("Watched")
