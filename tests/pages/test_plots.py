"""Short equations, and plots of many variables."""

import re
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
from whyworld.analysis.equations import near_zero, short_equation
from whyworld.report.canvas import NARROW, WIDE, shown
from whyworld.report.graphs import draw_changes, draw_diagram, draw_matrix

WEIGHTS = st.floats(1, 3) | st.floats(-3, -1)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(WEIGHTS, WEIGHTS, st.floats(0, 1000), st.integers(0, 99))
def test_a_sparse_law_is_found_in_the_users_units(gravity, gain, offset, seed):
    angle, push, idle, noise = np.random.default_rng(seed).uniform(-3, 3, (4, 500))
    causes = {"angle": angle, "push": offset + 100 * push, "idle": idle}
    found = short_equation(causes, gravity * np.sin(angle) + gain * push + 0.01 * noise, causes)
    assert found.terms == pytest.approx({"sin(angle)": gravity, "push": gain / 100}, rel=0.01)
    assert found.explained > 0.999


def test_noise_gets_no_equation():
    cause, noise = np.random.default_rng(0).normal(size=(2, 300))
    found = short_equation({"x": cause, "still": 0 * cause}, noise - 5, ["x"])
    assert found.terms == {} and re.fullmatch(r"-[45]\.\d+", *found.parts())


@pytest.mark.parametrize("width", [WIDE, NARROW])
def test_labels_of_fifty_variables_neither_overlap_nor_leave_the_figure(width):
    names = [f"reactor_{number}_cooling_water_outlet_temperature" for number in range(50)]
    pairs = np.argwhere(np.random.default_rng(0).random((50, 50)) < 0.06)
    edges = [{"from": names[a], "to": names[b], "sign": 1, "strength": 0.5} for a, b in pairs]
    drawings = [
        partial(draw_diagram, edges, names[:5], names, (), names[:2]),
        partial(draw_changes, names, ["today"], np.ones((1, 50))),
        *[partial(draw_matrix, edges, names, names[:2])] * (width == WIDE),
    ]
    for drawing in drawings:
        figure = shown(drawing, Figure((width, 1)))
        (axes,) = figure.axes
        texts = [*axes.texts] or [*axes.get_xticklabels(), *axes.get_yticklabels()]
        boxes = [text.get_window_extent().padded(-0.5) for text in texts]
        assert len(boxes) > 15 and all(box.count_overlaps(boxes) == 1 for box in boxes)
        assert all(figure.bbox.count_contains(box.corners()) == 4 for box in boxes)


def test_a_column_far_from_zero_is_written_from_its_middle():
    pressure = 101325 + 10 * np.random.default_rng(0).normal(size=500)
    name, values = near_zero("p", pressure, np.ones(500, bool))
    found = short_equation({name: values}, 0.12345 * pressure, [])
    assert found.parts() == ["0.123 (p - 101320)", "+ 12508"]


@pytest.mark.parametrize(("name", "marked"), [("auto-contacts", True), ("auto", False)])
def test_a_plot_tells_contact_edges_from_lasting_ones(name, marked):
    graph = whyworld.load(FOLDER / name / MODEL).graph()
    figure = graph.plot()
    dotted = [one for one in figure.findobj(PathPatch) if one.get_linestyle() == (0, (1, 2))]
    assert len(dotted) == sum("during" in edge for edge in graph.edges)
    assert ("in contact" in [one.get_text() for one in figure.findobj(Text)]) == marked
    assert bool(dotted) == marked
