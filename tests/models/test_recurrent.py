import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

from whyworld.data.windows import Windows
from whyworld.methods.vcd.elbo import NegativeELBO
from whyworld.models.codecs.codec import Code, IdentityCodec, LinearCodec
from whyworld.models.codecs.variational import VariationalCodec
from whyworld.models.priors.gaussian import GaussianBelief, SwitchedBelief, entropy
from whyworld.models.priors.recurrent_causal import CausalPrior
from whyworld.models.priors.recurrent_dense import DensePrior
from whyworld.models.priors.recurrent_prior import Transition
from whyworld.models.scenario import Clamps, Scenario
from whyworld.models.unroll import unroll
from whyworld.models.world_model import WorldModel

KEY = jax.random.key(0)
EDGES = np.array([[1, 0, 0, 1], [1, 1, 0, 0], [0, 1, 1, 0]], bool)
TARGETS = np.array([[1, 0, 0], [0, 1, 1]], bool)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def drawn(create):
    """The shapes that `create` gives, filled with random values: no bias is left at zero."""
    shapes, tree = jax.tree.flatten(jax.eval_shape(create))
    return tree.unflatten(jnp.array(0.5 * normal(*s.shape, seed=i)) for i, s in enumerate(shapes))


@pytest.fixture(scope="module")
def causal():
    def create():
        prior = CausalPrior.create(3, 1, 4, 0.05, key=KEY)
        return prior.extended(prior.shared, jnp.zeros(3)).extended(prior.shared, jnp.zeros(3))

    prior = drawn(create)
    logits = (jnp.array(EDGES - 0.5), tuple(jnp.array(row - 0.5) for row in TARGETS))
    return eqx.tree_at(lambda p: (p.edge_logits, p.target_logits), prior, logits)


@pytest.fixture(scope="module")
def dense():
    transitions = drawn(lambda: tuple(Transition.create(4, 3, 4, 0.05, key=KEY) for _ in range(3)))
    return DensePrior.create(transitions, 3)


@jax.jit
def means(prior, scenario, inputs):
    clamps = Clamps(inputs[:-1], jnp.ones(inputs[:-1].shape, bool))
    return unroll(prior, scenario.clamped(clamps)).beliefs.mean


@jax.jit
def loss(model, batch, objective):
    return objective(model, batch, jnp.zeros(()), KEY)


def evidence(environments, *, gaps=False, edge_penalty=0.0, target_penalty=0.0):
    return NegativeELBO(environments, gaps, *jnp.array([0.5, edge_penalty, target_penalty]))


def windows(environments, frames=5):
    shape = (len(environments), 2, frames)
    labels = np.repeat(environments, 2).reshape(-1, 2)
    return Windows(normal(*shape, 3), np.ones((*shape, 3), bool), normal(*shape, 1, seed=1), labels)


def test_the_analytic_kl_agrees_with_monte_carlo():
    code = Code(jnp.array([0.3, -1.0]), jnp.array([0.5, 0.1]))
    shared = GaussianBelief(jnp.array([0.0, 5.0]), jnp.array([2.0, 9.0]))
    local = GaussianBelief(jnp.array([5.0, -0.5]), jnp.array([9.0, 0.3]))
    belief = SwitchedBelief(shared, local, jnp.array([0.0, 1.0]))
    noise = normal(200_000, 2)
    z = np.array(GaussianBelief(*code).sample(noise))
    density = norm.logpdf(z, [0.0, -0.5], np.sqrt([2.0, 0.3]))
    estimate = (norm.logpdf(z, code.mean, np.sqrt(code.variance)) - density).mean(axis=0)
    np.testing.assert_allclose(belief.cross_entropy(code) - entropy(code), estimate, atol=0.01)
    np.testing.assert_allclose(belief.cost(z), -density, rtol=1e-4)
    np.testing.assert_allclose(belief.noise(belief.sample(noise)), noise, atol=1e-5)


def test_a_target_gates_gradient_is_the_difference_of_the_costs():
    code = Code(jnp.array([0.3]), jnp.array([0.5]))
    shared, local = (GaussianBelief(jnp.array([x]), jnp.array([x])) for x in (1.0, 3.0))
    slope = jax.grad(lambda gate: SwitchedBelief(shared, local, gate).cross_entropy(code)[0])
    expected = local.cross_entropy(code) - shared.cross_entropy(code)
    np.testing.assert_allclose(slope(jnp.zeros(1)), expected, rtol=1e-6)


def test_exactly_the_absent_edges_have_a_zero_jacobian(causal):
    influence = jax.jacobian(means, 2)(causal, causal.scenario(1), normal(5, 4))
    np.testing.assert_array_equal((influence != 0).any(axis=(0, 2)), EDGES)
    np.testing.assert_array_equal(causal.structure().edges > 0.5, EDGES)


def test_only_targets_differ_from_the_reference(causal):
    reference, *others = (means(causal, causal.scenario(k), normal(5, 4)) for k in range(3))
    np.testing.assert_array_equal([(one != reference).any(axis=0) for one in others], TARGETS)
    np.testing.assert_array_equal(causal.structure().changes[1:] > 0.5, TARGETS)
    assert not causal.structure().changes[0].any()


@pytest.mark.parametrize("kind", ["causal", "dense"])
def test_a_scenario_takes_each_variable_from_its_own_environment(kind, request):
    prior, chosen = request.getfixturevalue(kind), [1, 0, 2]
    mixed = means(prior, Scenario(jnp.array(chosen)), normal(5, 4))
    for variable, environment in enumerate(chosen):
        whole = means(prior, prior.scenario(environment), normal(5, 4))
        np.testing.assert_array_equal(mixed[:, variable], whole[:, variable])


def test_whole_windows_give_each_environment_its_own_transition(dense):
    model, batch = WorldModel(IdentityCodec(), dense), windows((1, 2))
    fast, slow = (loss(model, batch, evidence((1, 2), gaps=gaps)) for gaps in (False, True))
    np.testing.assert_allclose(fast, slow, rtol=1e-5)


def test_whole_windows_give_the_loss_and_gradients_of_unroll(causal):
    # `unroll` draws the targets, so they are made certain.
    causal = eqx.tree_at(lambda p: p.target_logits, causal, tuple(jnp.array(60 * TARGETS - 30.0)))
    # The codec's gradient checks what flows back into the mechanisms' inputs.
    model, batch = WorldModel(LinearCodec(jnp.eye(3), jnp.eye(3)), causal), windows((0, 2))
    both = jax.jit(jax.value_and_grad(loss))
    fast, slow = (
        jax.tree.leaves(both(model, batch, evidence((0, 2), gaps=gaps))) for gaps in (False, True)
    )
    for ours, expected in zip(fast, slow, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-3, atol=1e-4)


def test_the_loss_is_the_expectation_over_a_target(causal):
    def at(logit):
        prior = eqx.tree_at(lambda p: p.target_logits[0], causal, jnp.full(3, logit, jnp.float32))
        return float(loss(WorldModel(IdentityCodec(), prior), windows((1,)), evidence((1,))))

    assert at(30) != pytest.approx(at(-30), rel=0.01)
    assert at(np.log(3)) == pytest.approx(0.75 * at(30) + 0.25 * at(-30), rel=1e-4)


def test_dropping_a_latent_that_is_zero_changes_no_other(causal):
    kept, inputs = np.array([0, 2]), normal(5, 4) * np.float32([1, 0, 1, 1])
    fewer = causal.restricted(kept)
    expected = means(causal, causal.scenario(2), inputs)[:, kept]
    found = means(fewer, fewer.scenario(2), inputs[:, [0, 2, 3]])
    np.testing.assert_allclose(found, expected, atol=1e-5)

    codec, z = drawn(lambda: VariationalCodec.create(4, 3, 0.05, key=KEY)), inputs[:, :3]
    for part, whole in zip(
        codec.restricted(kept).encode(inputs), codec.encode(inputs), strict=True
    ):
        np.testing.assert_allclose(part, whole[:, kept], atol=1e-3)
    np.testing.assert_allclose(
        codec.restricted(kept).decode(z[:, kept]), codec.decode(z), atol=1e-3
    )


def test_padding_changes_no_loss(dense):
    codec = drawn(lambda: VariationalCodec.create(3, 3, 0.05, key=KEY))
    model = WorldModel(codec, dense)
    padded = windows((1,), frames=8)
    padded.seen[:, :, 5:] = False
    short = Windows(*(part[:, :, :5] for part in padded[:3]), padded.environment)
    expected = loss(model, short, evidence((1,)))
    np.testing.assert_allclose(loss(model, padded, evidence((1,))), expected, rtol=1e-5)


def test_what_fills_a_missing_cell_changes_no_loss(dense):
    model, batch = WorldModel(IdentityCodec(), dense), windows((1,))
    batch.seen[:, :, 0, 0] = batch.seen[:, :, 2, 1] = False
    refilled = batch._replace(values=np.where(batch.seen, batch.values, np.float32(9)))
    objective = evidence((1,), gaps=True)
    assert loss(model, refilled, objective) == loss(model, batch, objective)


def test_penalties_weigh_the_expected_numbers_of_edges_and_targets(causal):
    model, batch = WorldModel(IdentityCodec(), causal), windows((1,))
    extra = loss(model, batch, evidence((1,), edge_penalty=2.0, target_penalty=10.0))
    # Half of the logits are 0.5 and half are -0.5, so 6 edges and 3 targets are expected.
    assert extra - loss(model, batch, evidence((1,))) == pytest.approx(2 * 6 + 10 * 3, rel=1e-4)


def test_a_warm_codec_starts_as_its_linear_map():
    linear, frames = LinearCodec.create(jnp.array(normal(3, 2))), normal(5, 3, seed=1)
    codec = jax.jit(lambda: VariationalCodec.around(linear, 0.05, key=KEY))()
    z = codec.encode(frames).mean
    np.testing.assert_array_equal(z, linear.encode(frames).mean)
    np.testing.assert_array_equal(codec.decode(z), linear.decode(z))
