"""PyAV is large, so it is installed only on request."""

from importlib.util import find_spec

from whyworld.spec.errors import WhyworldError


def check_video_extra(purpose: str, error: type[WhyworldError]) -> None:
    if find_spec("av") is None:
        raise error(f"{purpose} needs PyAV. Run pip install 'whyworld[video]'.")
