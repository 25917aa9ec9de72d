"""A table as people, Windows and spreadsheets save it, with any number of their habits at once."""

import csv
import io
from typing import NamedTuple

import pandas as pd
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

SEEDED = settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
START = pd.Timestamp("2024-03-14 23:59:55")


class Habits(NamedTuple):
    marks: str
    """The separator and the decimal mark."""
    digits: str
    dates: str | None
    titles: list[list[str]]
    under_header: str | None
    footer: list[list[str]]
    case: str
    has_index: bool
    has_remarks: bool
    empty_rows: int
    margins: tuple[int, int]
    """Empty columns to the left and to the right."""
    pads_rows: bool
    quotes_all: bool
    line_end: str
    last_line_ends: bool
    encoding: str


habits = st.builds(
    Habits,
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|.", ",,"]),
    digits=st.sampled_from([".10g", ".9E", ",.6f", "+.8f"]),
    dates=st.sampled_from(
        [
            None,
            None,
            "%Y-%m-%d %H:%M:%S.%f",
            "%d.%m.%Y %H:%M:%S,%f",
            "%m/%d/%y %I:%M:%S.%f %p",
            "%d-%b-%Y %H:%M:%S.%f",
            "%Y%m%d_%H%M%S.%f",
            "%H:%M:%S.%f",
            "%M:%S.%f",
        ]
    ),
    titles=st.lists(
        st.sampled_from(
            [["Rig 4, second test"], [], ["Rate", "10"], ["# logger 2.1"], ["Date", "14/03/2024"]]
        ),
        max_size=4,
    ),
    under_header=st.sampled_from([None, None, "°C", "[V]", "float", "-----"]),
    footer=st.lists(st.sampled_from([[], ["End of log"], ["Saved by", "Ann"]]), max_size=2),
    case=st.sampled_from(["strip", "upper", "title"]),
    empty_rows=st.sampled_from([0, 1, 7]),
    margins=st.sampled_from([(0, 0), (0, 0), (0, 1), (1, 0), (2, 3)]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)


def saved(table, how):
    """The file's bytes, and the options that it needs. The first column is seconds."""
    separator, decimal = how.marks

    def number(value):
        return format(value, how.digits).translate(
            str.maketrans(".,", ",." * (decimal == ",") or ".,")
        )

    def moment(seconds):
        return (START + pd.Timedelta(seconds, "s")).strftime(how.dates)

    header = [getattr(name, how.case)() for name in table.columns]
    rows = [
        [moment(time) if how.dates else number(time), *map(number, rest)]
        for time, *rest in table.to_numpy().tolist()
    ]
    under = [[how.under_header] * len(header)] if how.under_header else []
    if how.has_index:
        header, under = ["", *header], [["", *row] for row in under]
        rows = [[str(at), *row] for at, row in enumerate(rows)]
    if how.has_remarks:
        header = [*header, "remark"]
        under = [[*row, ""] for row in under]
        rows = [[*row, 'door open; 5" gap, 2' if at % 2 else ""] for at, row in enumerate(rows)]
    for at in range(len(rows), 0, -how.empty_rows) if how.empty_rows else ():
        rows.insert(at, [])
    left, right = ([""] * count for count in how.margins)
    lines = [row and left + row + right for row in [header, *under, *rows]]
    width = len(lines[0]) * how.pads_rows
    lines = [row + [""] * (width - len(row)) for row in [*how.titles, *lines, *how.footer]]
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if how.quotes_all else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=separator, lineterminator=how.line_end, quoting=quoting).writerows(
        lines
    )
    whole = text.getvalue() if how.last_line_ends else text.getvalue().removesuffix(how.line_end)
    options = {} if how.encoding.startswith("utf-8") else {"encoding": how.encoding}
    return whole.encode(how.encoding), options
