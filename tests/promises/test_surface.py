"""Names, arguments, flags, settings and keys stay as `surface.txt` has them."""

import pytest
from promises import surface


@pytest.fixture(scope="module")
def present():
    return surface.present()


def test_nothing_that_was_promised_is_gone(present):
    gone = surface.promised() - present
    assert not gone, f"Programs rely on these, so put them back:\n{surface.written(gone)}"


def test_every_addition_is_recorded(present):
    new = present - surface.promised()
    assert not new, (
        f"Make these private, or promise them with `make promises`:\n{surface.written(new)}"
    )
