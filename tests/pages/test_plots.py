"""Names, axes and marks in plots of many variables."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.text import Text
from promises.saved import FOLDER, MODEL

import whyworld
from whyworld.report.canvas import NARROW, WIDE, panels, shown
from whyworld.report.graphs import draw_changes, draw_diagram, draw_matrix
from whyworld.report.names import file_labels, short_names

WORDS = st.lists(st.sampled_from(["reactor_", "cooling_water_", "1", "2", "_", "é"]), max_size=9)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.sets(WORDS.map("".join), max_size=8), st.integers(12, 28))
def test_short_names_fit_and_stay_distinct(names, longest):
    short = short_names(names, longest)
    assert len({*short.values()}) == len(names)
    assert all(len(text) <= longest for text in short.values())


def test_a_short_name_keeps_the_words_that_differ():
    names = [f"reactor_cooling_{side}_water_temperature" for side in ("inlet", "outlet")]
    inlet, outlet = short_names(names, 14).values()
    assert "inlet" in inlet and "outlet" in outlet
    files = ["/home/ann/mon/log.csv", "/home/ann/tue/log.csv", "/home/ann/tue/pump.csv"]
    assert [*file_labels(files).values()] == ["mon/log.csv", "tue/log.csv", "pump.csv"]


@pytest.mark.parametrize("limits", [(101320.1, 101329.3), (0.51, 1.49), (-1.3e-7, 0.9e-7)])
def test_a_small_axis_has_two_numbers_that_do_not_touch(limits):
    figure = shown(lambda f: panels(f, 2, 2, 1.6)[0].set(xlim=limits), Figure((NARROW, 1)))
    axis = figure.axes[0].xaxis
    boxes = [text.get_window_extent() for text in axis.get_ticklabels()]
    assert sum(limits[0] <= tick <= limits[1] for tick in axis.get_ticklocs()) >= 2
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


@pytest.mark.parametrize("width", [WIDE, NARROW])
def test_labels_of_fifty_variables_neither_overlap_nor_leave_the_figure(width):
    names = [f"reactor_{number}_cooling_water_outlet_temperature" for number in range(50)]
    pairs = np.argwhere(np.random.default_rng(0).random((50, 50)) < 0.06)
    edges = [{"from": names[a], "to": names[b], "sign": 1, "strength": 0.5} for a, b in pairs]
    drawings = [
        partial(draw_diagram, edges, names[:5], names, (), names[:2]),
        partial(draw_changes, names, ["today"], np.ones((1, 50)), np.zeros((1, 50), bool)),
        *[partial(draw_matrix, edges, names, names[:2])] * (width == WIDE),
    ]
    for drawing in drawings:
        figure = shown(drawing, Figure((width, 1)))
        (axes,) = figure.axes
        boxes = [text.get_window_extent().padded(-0.5) for text in axes.texts]
        assert len(boxes) > 15 and all(box.count_overlaps(boxes) == 1 for box in boxes)
        assert all(figure.bbox.count_contains(box.corners()) == 4 for box in boxes)


@pytest.mark.parametrize(("name", "marked"), [("auto-contacts", True), ("auto", False)])
def test_a_plot_tells_contact_edges_from_lasting_ones(name, marked):
    graph = whyworld.load(FOLDER / name / MODEL).graph()
    figure = graph.plot()
    dotted = [one for one in figure.findobj(PathPatch) if one.get_linestyle() == (0, (1, 2))]
    assert len(dotted) == sum("during" in edge for edge in graph.edges)
    assert ("in contact" in [one.get_text() for one in figure.findobj(Text)]) == marked
    assert bool(dotted) == marked
