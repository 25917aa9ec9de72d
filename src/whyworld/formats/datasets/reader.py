"""A data set from a file or a folder, by the reader that its name or its contents call for."""

from pathlib import Path

from whyworld.core.errors import DataError
from whyworld.core.extras import check_extra
from whyworld.data.notes import Notes, listed
from whyworld.data.tables.table import Table
from whyworld.formats.datasets.dataset import DataSet, Request
from whyworld.formats.logs.reader import read_log
from whyworld.formats.names import BAG_SUFFIXES, is_bag_folder, is_lerobot, minari_folder
from whyworld.formats.registry import log_format


def read_data_set(path: Path, request: Request, notes: Notes) -> DataSet | Table:
    """Read a data set with the adapter of its format. A new one is added here."""
    if found := log_format(path):
        return read_log(path, found, request, notes)
    if folder := minari_folder(path):
        from whyworld.formats.datasets.minari import read_minari

        return read_minari(folder, notes)
    if is_lerobot(path):
        from whyworld.formats.datasets.lerobot import read_lerobot

        return read_lerobot(path, notes)
    if is_bag_folder(path) or path.suffix in BAG_SUFFIXES:
        check_extra("ros", f"Reading {path}", DataError)
        from whyworld.formats.bags.reader import read_bag

        return read_bag(path, request, notes)
    check_extra("hdf5", f"Reading {path}", DataError)
    return _read_hdf5(path, request, notes)


def _read_hdf5(path: Path, request: Request, notes: Notes) -> DataSet:
    from whyworld.formats.datasets import d4rl, hdf5, robomimic

    with hdf5.opened(path) as file:
        hdf5.check_contents(file, path)
        if robomimic.holds(file):
            return robomimic.read_robomimic(file, path, notes)
        if d4rl.holds(file):
            options, like = request.options, request.like
            return d4rl.read_d4rl(
                file, path, options.episode or (like and like.episode_column), notes
            )
        names = listed(map(str, file), 8) or "nothing"
        raise DataError(
            f"{path} holds {names}, which is neither D4RL's layout "
            "(observations, actions, terminals) nor robomimic's (data/demo_0, ...). Save it in "
            "one of those, or as CSV or .npz."
        )
