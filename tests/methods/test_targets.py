"""The methods that learn from interventions on known or unknown targets."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from rig import quick, read_for
from whyworld_benchmarks.theory.dcdi import samples

import whyworld
from whyworld import DataError, SettingError
from whyworld.api.fitting.identifiability import structure_warnings
from whyworld.api.fitting.targets import block_names, told_targets
from whyworld.api.fitting.timeless import as_samples, known_targets, sample_warnings
from whyworld.core.scaling import Scaling
from whyworld.data.windows import Series
from whyworld.methods.citris.blocks import BlockPrior
from whyworld.methods.citris.graphs import DagDistribution
from whyworld.methods.citris.recipe import CITRIS, CitrisSettings
from whyworld.methods.citris.revision import revised
from whyworld.methods.stages import FitState, Task, run_stages
from whyworld.training.pairs import Pairs

SAMPLES = samples(0, variables=3, edges=2, rows=300)
UNTOLD = {key: values for key, values in SAMPLES.items() if key != "targets"}


def chain(seed=0, shift=0.0):
    """The second variable drives the first within a step, and each remembers its own past."""
    random = np.random.default_rng(seed)
    targets, z = random.random((12, 199, 2)) < 0.25, random.normal(size=(12, 200, 2))
    for t in range(199):
        free = ~targets[:, t]
        z[:, t + 1, 1] += free[:, 1] * (0.7 * z[:, t, 1] + shift)
        z[:, t + 1, 0] += free[:, 0] * (0.5 * z[:, t, 0] + 1.5 * z[:, t + 1, 1])
    return {"observations": z, "targets": targets}


STEPS = chain()


def fit(data, method, variables=None, **settings):
    settings = {"hidden": 4} | settings
    return whyworld.fit(data, method=method, variables=variables, settings=settings, progress=False)


def edges(model):
    return {(edge["from"], edge["to"], edge["lag"]) for edge in model.graph().edges}


def test_only_icitris_finds_an_effect_within_a_step_and_blames_the_right_variable():
    with_, without = (
        fit(STEPS, method, "columns", steps=1500, optimiser="adam", edge_penalty=0.03)
        for method in ("icitris", "citris")
    )
    shared = {("o1", "o1", 1), ("o2", "o2", 1), ("do_1", "o1", 1), ("do_2", "o2", 1)}
    assert edges(with_) == shared | {("o2", "o1", 0)}
    assert edges(without) == shared | {("o2", "o1", 1)}
    assert with_.diagnose(chain(1, shift=1.5)).changed == ["o2"]


@pytest.mark.parametrize(("subtracted", "is_mixed"), [(0, False), (1.5, True)])
def test_an_effect_with_its_cause_subtracted_is_said_to_be_a_mixture(subtracted, is_mixed):
    values = STEPS["observations"] @ [[1, 0], [-subtracted, 1]]
    method = "citris" if is_mixed else "icitris"
    arrays = STEPS | {"observations": values}
    fitted = fit(arrays, method, "columns", steps=1500, optimiser="adam", edge_penalty=0.03)._fitted
    data = told_targets(whyworld.read(arrays), method)
    # As a flow would have found them.
    latents = ["z1", "z2"], np.arange(2), "latent"
    warnings = structure_warnings(fitted.world, data, fitted.series(data), *latents)
    assert any(one.startswith("The fit did not identify z1") for one in warnings) == is_mixed


def untrained():
    """CITRIS's recipe, with no steps, on three latents and two targets."""
    random = np.random.default_rng(1)
    values, targets = random.normal(size=(200, 3)), random.random((200, 2)) < 0.25
    series = Series(np.float32(values), np.float32(targets), 0)
    task = Task([series], (), 1, Scaling.of(values), "latent", "quick", 0, targets=2)
    settings = CitrisSettings(steps=0, blocks=1, hidden=4)
    return run_stages(CITRIS.stages(task), FitState(task, None), settings).learned


def test_latents_are_named_after_their_targets_and_the_rest_come_last():
    model = untrained()
    assert block_names(model.prior) == ("z1", "z2", "rest")


@pytest.mark.parametrize(("subtracted", "order"), [(0, None), (1, [0, 2, 1])])
def test_a_block_goes_after_a_cause_that_is_subtracted_from_it(subtracted, order):
    random = np.random.default_rng(0)
    before, after = np.float32(random.normal(size=(2, 8000, 2)))
    targets = np.float32(random.random((8000, 2)) < 0.25)
    # An even effect, which no correlation shows.
    after[:, 0] -= subtracted * targets[:, 0] * np.abs(after[:, 1])
    prior = BlockPrior.create(2, 2, 2, width=4, instant=True, perfect=True, edge_price=0, seed=0)
    graph = DagDistribution.complete(np.arange(3))
    prior = replace(prior.assigned(np.array([1, 2])), same_step=graph, past=None)
    found = revised(prior, Pairs(before, after, targets), is_first=False)
    assert (found and found.same_step.order.tolist()) == order


def test_a_target_without_a_latent_is_given_a_spare_one():
    random = np.random.default_rng(0)
    pairs = Pairs(*random.normal(size=(2, 2000, 2)), 1.0 * (random.random((2000, 2)) < 0.25))
    prior = BlockPrior.create(2, 2, 2, width=4, instant=False, perfect=True, edge_price=0, seed=0)
    assert sorted(revised(prior.assigned(np.array([2, 2])), pairs, is_first=True).blocks) == [1, 2]
    assert revised(prior.assigned(np.array([1, 2])), pairs, is_first=True) is None


def test_the_latents_of_one_variable_read_each_other_and_that_is_no_edge():
    blocks = BlockPrior.create(3, 2, 2, width=4, instant=False, perfect=True, edge_price=0, seed=0)
    prior = blocks.assigned(np.array([1, 1, 2])).prior()
    assert block_names(prior) == ("z1_1", "z1_2", "z2")
    assert np.argwhere(prior.reads[:, -3:]).tolist() == [[1, 0]] and not prior.same_step.any()


def test_dcdi_finds_the_graph_and_the_targets_that_it_is_not_told():
    model = fit(UNTOLD, "dcdi", steps=600)
    recovery = model.evaluate(SAMPLES).recovery
    assert recovery["edges"] == {"right": 2, "missed": 0, "false": 0}
    assert recovery["targets"] == {"right": 3, "missed": 0, "false": 0}
    assert {lag for *_, lag in edges(model)} == {0} and model.warnings == []


def test_no_drawn_graph_has_a_cycle_and_edges_come_as_often_as_believed():
    graph = DagDistribution(DagDistribution.create(3).edges, jnp.array([1.0, 0.0, -1.0]))
    drawn = jax.jit(lambda key: graph.draw(2000, jnp.zeros(()), key).edges)(jax.random.key(0))
    assert not np.linalg.matrix_power(np.asarray(drawn), 3).any()
    np.testing.assert_allclose(np.mean(np.asarray(drawn), axis=(0, 1)), graph.chances, atol=0.03)


def test_named_targets_are_the_recorded_ones():
    data = as_samples(whyworld.read(SAMPLES), "dcdi", None)
    true = SAMPLES["true_targets"]
    named = ";".join(f"{at}=o{row.argmax() + 1}" for at, row in enumerate(true) if at)
    np.testing.assert_array_equal(known_targets(data, None), true)
    np.testing.assert_array_equal(known_targets(data, named), true)


@pytest.mark.parametrize(("target", "count"), [(0, 0), (2, 1)])
def test_an_edge_that_no_intervention_directs_is_pointed_out(target, count):
    data, found = as_samples(whyworld.read(UNTOLD), "dcdi", None), np.zeros((3, 3), bool)
    found[1, 0] = True
    warnings = sample_warnings(data, found, np.eye(3, dtype=bool)[[target]])
    assert len(warnings) == count and all("o1 -> o2" in one for one in warnings)


def test_a_forecast_keeps_its_targets_and_can_be_read_again(fitted, logs, tmp_path):
    model, data = fitted("citris"), read_for("citris", logs.normal)
    model.predict(data, context=20, horizon=10).save(tmp_path / "forecast.npz")
    again = whyworld.read(tmp_path / "forecast.npz")
    assert again.schema.actions == ("push",)
    np.testing.assert_array_equal(again.episodes[0].targets[1:], data.episodes[0].targets[1:30])


def test_a_stride_keeps_the_targets_of_the_steps_that_it_spans():
    targets = whyworld.read(STEPS, stride=2).episodes[0].targets
    spanned = STEPS["targets"][0, :198].reshape(99, 2, 2).any(axis=1)
    np.testing.assert_array_equal(targets[1:], spanned)


@pytest.mark.parametrize("method", ["citris", "icitris"])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"observations": STEPS["observations"]}, "has no `targets`"),
        (STEPS | {"targets": STEPS["targets"] * [1, 0]}, "Column 2 of `targets` is 0 in every"),
        (STEPS | {"targets": STEPS["targets"][..., [0, 0]]}, "always change together"),
        (SAMPLES, "use dcdi"),
    ],
)
def test_citris_says_what_the_data_lacks(method, data, message):
    with pytest.raises(DataError, match=message):
        whyworld.fit(data, **quick(method))


@pytest.mark.parametrize("variables", ["latent", "columns"])
def test_each_target_needs_a_dimension(variables):
    with pytest.raises(DataError, match="1 dimension, too few for 2 targets"):
        fit(STEPS | {"observations": STEPS["observations"][..., :1]}, "citris", variables)


@pytest.mark.parametrize(
    ("data", "targets", "error", "message"),
    [
        ({"observations": SAMPLES["observations"]}, None, DataError, "has only one"),
        (STEPS | {"actions": STEPS["observations"]}, None, DataError, "no action leads"),
        (UNTOLD | {"observations": np.zeros((1200, 1, 8, 8, 3), "u1")}, None, DataError, "columns"),
        (samples(0, 3, 2, rows=10), None, DataError, "10 complete rows"),
        (SAMPLES | {"targets": ~SAMPLES["targets"]}, None, DataError, "reference, 0, has targets"),
        (UNTOLD, "1=;2=;3=", DataError, "No environment has a target"),
        (UNTOLD, "1=o1", SettingError, "says nothing of 2"),
        (UNTOLD, "drug=o1", SettingError, "environment 'drug'"),
    ],
)
def test_dcdi_says_what_the_data_lacks(data, targets, error, message):
    with pytest.raises(error, match=message):
        fit(data, "dcdi", targets=targets)
