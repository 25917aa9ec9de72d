"""Libraries that are large or serve one format, and so are installed only on request."""

from importlib.util import find_spec

from whyworld.core.errors import WhyworldError

# By extra: the module, and the name that its project goes by.
_LIBRARIES = {
    "ardupilot": ("pymavlink", "pymavlink"),
    "excel": ("python_calamine", "python-calamine"),
    "hdf5": ("h5py", "h5py"),
    "matlab": ("matio", "mat-io"),
    "mdf": ("asammdf", "asammdf"),
    "pretrained": ("huggingface_hub", "huggingface_hub"),
    "ros": ("rosbags", "rosbags"),
    "tdms": ("nptdms", "npTDMS"),
    "ulog": ("pyulog", "pyulog"),
    "video": ("av", "PyAV"),
}


def check_extra(
    extra: str, purpose: str, error: type[WhyworldError], *, part_of: str | None = None
) -> None:
    """Raise `error`, with the command to install it, unless an extra's library is there.

    `part_of` is a larger extra to recommend, which spares the user a second install.
    """
    module, library = _LIBRARIES[extra]
    if find_spec(module) is None:
        raise error(f"{purpose} needs {library}. Run pip install 'whyworld[{part_of or extra}]'.")
