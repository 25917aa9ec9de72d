"""Whatever is typed for an option, it is used or refused with a message."""

from contextlib import suppress
from dataclasses import fields

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rig import recording
from saving import SEEDED

import whyworld
from whyworld import SettingError, WhyworldError, catalogue
from whyworld.api.arguments import frames
from whyworld.api.fitting.knowledge import edge_mask
from whyworld.cli import options, what_if
from whyworld.data.options import ReadOptions

PIECES = [*"012-,.:*[]=<>!&;\\'\" \0²٣é", "->", "and", "s", "ms", "x", "e999", "nan", "9" * 20]
PIECES += ["speed", "push", "time", "none", "auto", "category", "angle", "tab", "utf-16", "hex"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
TYPED = [one.name for one in fields(ReadOptions) if one.type is not bool]
NAMES = st.text("ab .-", min_size=1, max_size=4).filter(lambda name: name == name.strip())


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("options") / "log.csv"
    recording(0, rows=12).to_csv(path, index=False)
    return path


@settings(SEEDED, max_examples=150)
@given(option=st.sampled_from(TYPED), text=TEXTS)
def test_data_options(log, option, text):
    try:
        data = whyworld.read(log, **{option: text})
    except WhyworldError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert 0 < data.frames <= 12


@SEEDED
@given(start=st.integers(0, 10), length=st.integers(1, 20), space=st.sampled_from(["", " "]))
def test_rows_are_those_of_a_slice(log, start, length, space):
    data = whyworld.read(log, rows=f"{start}{space}:{space}{start + length}")
    assert data.episodes[0].rows.tolist() == [*range(12)][start : start + length]


@SEEDED
@given(pairs=st.dictionaries(NAMES, NAMES, min_size=1, max_size=3))
def test_pairs_come_back(pairs):
    typed = [f" {old} = {new}" for old, new in pairs.items()]
    assert ReadOptions(rename=",".join(typed)).renames() == what_if.values(typed) == pairs


@SEEDED
@given(text=TEXTS, step=st.sampled_from([None, 0.01, 180.0]))
def test_spans(text, step):
    with suppress(SettingError):
        assert frames("horizon", text, step) >= 1


@SEEDED
@given(count=st.integers(1, 10**6), step=st.sampled_from([0.001, 0.1, 3.0]))
def test_a_time_is_as_many_frames_as_it_lasts(count, step):
    for span in (count, f"{count * step}s", f"{count * step * 1000} ms"):
        assert frames("horizon", span, step) == count


@SEEDED
@given(cause=TEXTS, effect=TEXTS)
def test_edges(cause, effect):
    with suppress(SettingError):
        assert edge_mask("forbid", f"{cause}->{effect}", ["speed", "push"]).any()


@settings(SEEDED, max_examples=150)
@given(data=st.data(), text=TEXTS, world=st.booleans())
def test_settings(data, text, world):
    name = data.draw(st.sampled_from(["particles", "voronoi"] if world else [*catalogue.METHODS]))
    kind = catalogue.world(name).settings() if world else catalogue.method(name).recipe().settings
    key = data.draw(st.sampled_from([*kind.model_fields]))
    with suppress(SettingError):
        assert key in kind.parse(options.settings([f"{key}={text}"])).model_fields_set
