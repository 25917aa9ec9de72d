"""The names, arguments, flags, settings and keys that the manual shows stay as recorded."""

import pytest
from promises import surface


@pytest.fixture(scope="module")
def listed():
    return surface.listed()


def test_nothing_that_was_promised_is_gone(listed):
    gone = surface.promised() - listed - surface.available()
    assert not gone, f"Programs rely on these, so put them back:\n{surface.written(gone)}"


def test_all_that_the_manual_lists_is_promised(listed):
    new = listed - surface.promised()
    assert not new, (
        f"Make these private, or promise them with `make promises`:\n{surface.written(new)}"
    )
