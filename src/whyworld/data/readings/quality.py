"""Which readings their own flags call bad."""

import re

import numpy as np
from jaxtyping import Bool

from whyworld.data.columns.names import words_of
from whyworld.data.notes import Notes
from whyworld.data.tables.cells import SWITCHES, is_number
from whyworld.data.tables.table import Table

_TRUE_IS_GOOD = {"good", "valid", "validity", "ok"}
_TRUE_IS_BAD = {"bad", "invalid", "questionable"}
_QUALITY = {"quality", "qual", "qualitycode", "opcquality", "dataintegrity", "q"}
_FLAG = _QUALITY | _TRUE_IS_GOOD | _TRUE_IS_BAD | {"status", "statuscode", "flag", "flags"}
_GOOD = re.compile(r"good|ok\b|valid|normal", re.IGNORECASE)
_BAD = re.compile(
    r"bad|uncertain|questionable|suspect|invalid|not ?good|err|fail|fault|stale|timeout|offline",
    re.IGNORECASE,
)
# OPC Classic sets the two highest bits of a good reading's byte. The others only give details.
_OPC_GOOD = range(192, 220)


def is_flag_name(name: str) -> bool:
    """Tell whether a name is like `quality` or `Status`."""
    return bool(_FLAG & {*words_of(name)})


def bad_readings(table: Table, at: int, notes: Notes) -> Bool[np.ndarray, " row"]:
    """Flag the rows that a column of flags does not call good. A blank calls nothing bad."""
    name = table.columns.names[at]
    words, (codes, flags) = {*words_of(name)}, table.words(at)
    commonest = flags[int(np.bincount(codes).argmax())]
    numbers = {flag: float(flag) for flag in flags if is_number(flag) and "," not in flag}
    is_opc = any(number in _OPC_GOOD for number in numbers.values())

    def is_bad(flag: str) -> bool:
        truth = SWITCHES.get(flag.casefold(), numbers.get(flag))
        if not flag or _GOOD.match(flag):
            return False
        if _BAD.search(flag):
            return True
        if truth is not None and words & (_TRUE_IS_GOOD | _TRUE_IS_BAD):
            return bool(truth) == bool(words & _TRUE_IS_BAD)
        if is_opc and flag in numbers:
            return numbers[flag] not in _OPC_GOOD
        # Makers disagree on codes: 0 is good in OPC UA, and bad in OPC Classic.
        is_code = truth is not None or words & _QUALITY or _GOOD.match(commonest)
        if is_code and flag != commonest and not _GOOD.match(commonest):
            notes.add(f"In {name!r}, the commonest flag, {commonest!r}, was taken to mean good")
        return bool(is_code) and flag != commonest

    return np.array([*map(is_bad, flags)])[codes]
