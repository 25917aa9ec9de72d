"""Whatever goes wrong around a command, it says so once, and no file is lost."""

import errno
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
from PIL import Image
from rig import recording

import whyworld
from whyworld import OutputError
from whyworld.cli import main

resource = pytest.importorskip("resource")
WRITERS = [
    "demo --out out",
    "simulate particles -o out/old.npz",
    "fit runs -o out/old.safetensors",
    "adapt rig.safetensors runs -o out/old.safetensors",
    "diagnose rig.safetensors runs --scores out/old.csv",
    "encode rig.safetensors runs -o out/old.csv",
    "predict rig.safetensors runs -o out/old.npz",
    "report rig.safetensors runs -o out/old.html",
    "compare runs runs -o out/old.html",
    "benchmark particles -o out/old.json",
]


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def refused(capsys, tmp_path, monkeypatch, model_file):
    """Run a command that must fail and change nothing, and give back its message."""
    monkeypatch.chdir(tmp_path)
    for folder in ("runs", "out", "store/more", "film/frames"):
        Path(folder).mkdir(parents=True)
    for name in ("runs/a", "store/b", "store/more/c", "film/run", "film/frames"):
        recording(0, rows=30).to_csv(f"{name}.csv", index=False)
    for suffix in ("npz", "safetensors", "csv", "html", "json"):
        Path(f"out/old.{suffix}").write_text("kept")
    for at in range(30):
        Image.new("L", (4, 4), at).save(f"film/frames/{at}.png")
    Path("film/run.mp4").touch()
    Path("rig.safetensors").write_bytes(model_file.read_bytes())
    links = {"runs/b.csv": "store/b.csv", "runs/more": "store/more", "alias": "runs"}
    for link, target in (links | {"latest.safetensors": "rig.safetensors"}).items():
        Path(link).symlink_to(tmp_path / target)

    def refused(command):
        before = contents()
        with pytest.raises(SystemExit, match="2"):
            main(command.split())
        assert contents() == before
        return capsys.readouterr().err

    return refused


@contextmanager
def room_for(size):
    """Larger files cannot be written, as on a disk that fills up."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        # Python would keep the half of a .pyc file that it could write.
        with patch.object(sys, "dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    "command",
    [
        "adapt latest.safetensors runs -o rig.safetensors",
        "adapt rig.safetensors runs -o out/../latest.safetensors",
        "encode rig.safetensors runs -o alias/a.csv",
        "encode rig.safetensors alias -o runs/a.csv",
        "encode rig.safetensors runs -o runs/b.csv",
        "encode rig.safetensors runs -o store/b.csv",
        "diagnose rig.safetensors runs --scores store/more/c.csv",
        "encode rig.safetensors film/run.mp4 -o film/run.csv",
        "predict rig.safetensors film/frames -o film/frames.csv",
        "predict rig.safetensors runs/a.csv --do push=store/b.csv -o store/b.csv",
    ],
)
def test_an_input_is_never_the_output(refused, command):
    assert "is also an input" in refused(command)


def test_a_result_is_not_saved_over_its_recording(refused, model):
    before = contents()
    for save in (
        model.encode("runs/a.csv").save,
        model.predict("runs/a.csv", context=20).save,
        model.diagnose("runs/a.csv").save_scores,
    ):
        with pytest.raises(OutputError, match="also an input"):
            save("alias/a.csv")
    assert contents() == before


def test_a_new_file_among_the_recordings_gets_a_note(refused, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["encode", "rig.safetensors", "runs", "-o", "runs/new.csv"])
    assert "will take runs/new.csv for one of the recordings" in capsys.readouterr().err


def test_a_full_disk_is_found_before_any_work(refused):
    for command in WRITERS:
        with room_for(0):
            (message,) = refused(command).splitlines()
        assert "Free some room" in message, command


def test_a_read_only_folder_is_found_before_any_work(refused, monkeypatch):
    def open_(path, mode="r", *rest, real=Path.open, **named):
        # Permissions would not stop a test that runs as root.
        if "r" not in mode:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return real(path, mode, *rest, **named)

    monkeypatch.setattr(Path, "open", open_)
    for command in WRITERS:
        (message,) = refused(command).splitlines()
        assert "folder out seems to be read-only" in message, command


@pytest.mark.parametrize("name", ["old.npz", "old.csv", "old.safetensors"])
def test_a_disk_that_fills_up_leaves_the_old_file(refused, model, name):
    result = model if name == "old.safetensors" else model.encode(recording(0, rows=400))
    before = contents()
    with pytest.raises(OutputError, match="Nothing was replaced"), room_for(5000):
        result.save(f"out/{name}")
    assert contents() == before


def test_no_room_for_what_is_printed(tmp_path):
    with (tmp_path / "printed").open("w") as printed, room_for(0):
        command = [sys.executable, "-B", "-m", "whyworld", "list"]
        result = subprocess.run(command, stdout=printed, stderr=subprocess.PIPE, text=True)
    (message,) = result.stderr.splitlines()
    assert result.returncode == 2 and "Free some room" in message


def test_the_home_of_an_unknown_user_is_a_folder_like_any_other(refused):
    assert "no folder" in refused("fit runs -o ~no-such-user/m.safetensors")
    assert "no model file" in refused("inspect ~no-such-user/m.safetensors")
    with pytest.raises(whyworld.ModelFileError, match="no model file"):
        whyworld.load("~no-such-user/m.safetensors")
