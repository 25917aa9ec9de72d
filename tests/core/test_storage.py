import errno
import os

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from whyworld import ModelFileError, OutputError
from whyworld.core.storage import archive
from whyworld.core.storage.files import check_output, replacing
from whyworld.core.storage.tables import write_csv

ARRAYS = {"transposed": np.arange(6.0).reshape(2, 3).T, "scalar": np.array(3), "none": np.ones(0)}


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "model.safetensors"
    archive.write_archive(path, ARRAYS, {"seed": 17})
    return path


def test_an_archive_comes_back_as_it_was(saved):
    arrays, manifest = archive.read_archive(saved)
    assert manifest == {"format": archive.FORMAT_VERSION, "seed": 17}
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(arrays[name], array, strict=True)


def test_an_archive_has_ordinary_permissions(saved, tmp_path):
    (tmp_path / "ordinary").touch()
    assert saved.stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_no_flipped_bit_goes_unnoticed(saved):
    whole = saved.read_bytes()
    for place in range(len(whole)):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(ModelFileError):
            archive.read_archive(saved)


def test_a_newer_format_is_refused(saved, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(archive, "FORMAT_VERSION", archive.FORMAT_VERSION + 1)
        archive.write_archive(saved, ARRAYS, {})
    with pytest.raises(ModelFileError, match="newer whyworld"):
        archive.read_archive(saved)


def test_somebody_elses_weights_are_refused(saved):
    safetensors.numpy.save_file({"weight": np.ones(2)}, saved)
    with pytest.raises(ModelFileError, match="not a whyworld model"):
        archive.read_archive(saved)


def test_a_full_disk_leaves_the_old_file_and_no_other(saved):
    before = saved.read_bytes()
    with pytest.raises(OutputError, match="No space"), replacing(saved) as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_an_input_is_recognised_through_a_link(saved, tmp_path):
    (tmp_path / "link").symlink_to(saved)
    with pytest.raises(OutputError, match="also an input"):
        check_output(saved, [".safetensors"], [tmp_path / "link"])


def test_a_model_beside_its_recordings_may_be_replaced(saved):
    assert check_output(saved, [".safetensors"], [saved.parent]) == saved


def test_labels_are_never_formulas_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "t.csv", pd.DataFrame({"=1+1": [-1.5, 2], "file": ["@SUM(A1)", "a\r=b"]}))
    table = pd.read_csv(tmp_path / "t.csv")
    assert table.to_dict("list") == {"'=1+1": [-1.5, 2], "file": ["'@SUM(A1)", "a\r=b"]}


def test_two_writers_of_one_path_leave_one_whole_file(saved):
    with replacing(saved) as slow:
        slow.write(b"slow ")
        with replacing(saved) as fast:
            fast.write(b"the fast one")
        assert saved.read_bytes() == b"the fast one"
        slow.write(b"one")
    assert saved.read_bytes() == b"slow one" and list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_permissions_even_while_it_is_written(tmp_path, mode):
    (path := tmp_path / "a.csv").write_text("old")
    path.chmod(mode)
    with replacing(path) as file:
        assert {entry.stat().st_mode & 0o777 for entry in tmp_path.iterdir()} == {mode}
        file.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)
