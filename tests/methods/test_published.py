import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from whyworld.core.errors import DataError
from whyworld.core.scaling import Scaling
from whyworld.data.windows import Series
from whyworld.methods.stages import FitState, Task, run_stages
from whyworld.methods.vcd.recipe import VCD
from whyworld.methods.vcd.rssm import MULTI_RSSM, RSSM
from whyworld.models.scenario import Clamps
from whyworld.models.unroll import unroll

SMALL = {"hidden": 8, "latents": 2, "window": 5, "batch": 8, "steps": 600, "adapt_steps": 600}
SMALL |= {"rate": 0.01, "adapt_rate": 0.02}


def chain(environment, frames=2000):
    """The action drives column 0, which drives column 1: negatively in odd environments."""
    random = np.random.default_rng(environment)
    actions, values = random.normal(size=(frames, 1)), 0.3 * random.normal(size=(frames, 2))
    values[1:, 0] += actions[:-1, 0]
    values[1:, 1] += (-1) ** environment * values[:-1, 0]
    return Series(values.astype(np.float32), actions.astype(np.float32), environment)


def task(*series, variables="columns"):
    environments = max(one.environment for one in series) + 1
    return Task(series, (), environments, Scaling.of(series[0].values), variables, "quick", 0)


def fit(recipe, task, settings):
    return run_stages(recipe.stages(task), FitState(task, None), settings).learned


@jax.jit
def predictions(model, series):
    z = model.codec.encode(series.values).mean
    clamps = Clamps.observing(z, series.actions, jnp.ones(z.shape, bool))
    rollout = unroll(model.prior, model.prior.scenario(series.environment).clamped(clamps))
    return model.codec.decode(rollout.beliefs.mean[:-1])


def error(model, series):
    return np.std(predictions(model, series) - series.values[1:], axis=0).max()


def rebuilt(part):
    if dataclasses.is_dataclass(part):
        fields = dataclasses.fields(part)
        return type(part)(**{field.name: rebuilt(getattr(part, field.name)) for field in fields})
    if isinstance(part, tuple):
        return tuple(map(rebuilt, part))
    assert part is None or isinstance(part, jax.Array | int | float)
    return part


@pytest.fixture(scope="module")
def vcd():
    penalties = {"edge_penalty": 0.02, "target_penalty": 0.05}
    return fit(VCD, task(chain(0), chain(1)), VCD.settings.parse(SMALL | penalties))


def test_vcd_finds_the_graph_and_the_changed_mechanism(vcd):
    edges, changes, *_ = vcd.prior.structure()
    np.testing.assert_array_equal(edges > 0.5, [[0, 0, 1], [1, 0, 0]])
    np.testing.assert_array_equal(changes > 0.5, [[0, 0], [0, 1]])


def test_vcd_drops_the_latents_that_the_data_does_not_need():
    one = chain(0)
    twice = one._replace(values=one.values[:, [0, 0]] * np.float32([1, -1]))
    model = fit(VCD, task(twice, variables="latent"), VCD.settings.parse(SMALL | {"latents": 4}))
    assert model.prior.latents < 4 and error(model, twice) < 0.5


@pytest.fixture(scope="module")
def rssm():
    return fit(RSSM, task(chain(0)), RSSM.settings.parse(SMALL))


@pytest.mark.parametrize(
    ("recipe", "fitted", "known"),
    [(VCD, "vcd", 2), (RSSM, "rssm", 1), (MULTI_RSSM, "rssm", 1)],
    ids=["vcd", "rssm", "multi-rssm"],
)
def test_adaptation_learns_the_new_environment_and_changes_no_other(recipe, fitted, known, request):
    model, new = request.getfixturevalue(fitted), chain(3)._replace(environment=known)
    adapted = recipe.adapt(model, task(new), recipe.settings.parse(SMALL), np.array([False, True]))
    for old in map(chain, range(known)):
        np.testing.assert_allclose(predictions(adapted, old), predictions(model, old), atol=1e-5)
    assert error(adapted, new) < 0.5 < error(adapted, new._replace(environment=0))
    assert eqx.tree_equal(rebuilt(adapted), adapted)


@pytest.mark.parametrize(("environment", "targets"), [(2, [0, 0]), (3, [0, 1])])
def test_vcd_marks_only_what_changed_in_one_short_episode(vcd, environment, targets):
    new = chain(environment, 60)._replace(environment=2)
    settings = VCD.settings.parse(SMALL | {"adapt_penalty": 0.1})
    changes = VCD.adapt(vcd, task(new), settings, np.zeros(2, bool)).prior.structure().changes
    np.testing.assert_array_equal(changes[-1] > 0.5, targets)


def test_multi_rssm_on_one_environment_is_rssm(rssm):
    assert eqx.tree_equal(rssm, fit(MULTI_RSSM, task(chain(0)), RSSM.settings.parse(SMALL)))
    assert rssm.prior.structure()[:2] == (None, None)


def test_ragged_episodes_with_gaps_and_no_actions_fit():
    random = np.random.default_rng(0)
    series = []
    for number, frames in enumerate([30, 4, 1, 7] * 100):
        values = np.tile(random.normal(size=2), (frames, 1)).astype(np.float32)
        values[random.random(values.shape) < 0.1] = np.nan
        series.append(Series(values, np.zeros((frames, 0), np.float32), number % 2))
    settings = MULTI_RSSM.settings.parse(SMALL | {"steps": 200})
    model = fit(MULTI_RSSM, task(*series, variables="latent"), settings)
    constant = Series(np.full((5, 2), 0.7, np.float32), np.zeros((5, 0), np.float32), 0)
    np.testing.assert_allclose(predictions(model, constant), 0.7, atol=0.4)
    assert eqx.tree_equal(rebuilt(model), model)


def test_an_encoder_with_no_whole_frame_is_refused():
    series = chain(0)
    series.values[::2, 0] = series.values[1::2, 1] = np.nan
    with pytest.raises(DataError, match="--variables columns"):
        fit(RSSM, task(series, variables="latent"), RSSM.settings.parse(SMALL))
