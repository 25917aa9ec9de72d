"""A transition that the user supplies: as a prior, as a first encoder, and as a saved network."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.optimize import least_squares

from whyworld.core.errors import SettingError
from whyworld.core.scaling import Scaling
from whyworld.models.nn.networks import MLP, Dense
from whyworld.models.priors.gaussian import LEAST_LOG_SCALE, GaussianBelief, floored
from whyworld.models.priors.markov import GaussianMechanism, MarkovPrior
from whyworld.training.loop import Budget, rates
from whyworld.training.pairs import Pairs, PairSplit, affine, mapped, standardising, train

TransitionFunction = Callable[
    [Float[Array, " latent"], Float[Array, " action"]], Float[Array, " latent"]
]

_ROWS = 4096
_MOST_JACOBIAN_CELLS = 20_000_000
_LINE_EVALUATIONS = 30
_LEAST_SINGULAR_VALUE = 0.1


class KnownTransition(eqx.Module):
    """A known transition is the user's function, on rows in standard units. It is not trained."""

    transition: TransitionFunction = eqx.field(static=True)
    units: Scaling = eqx.field(static=True)
    action_units: Scaling = eqx.field(static=True)

    def __call__(
        self, z: Float[Array, "row latent"], action: Float[Array, "row action"]
    ) -> Float[Array, "row latent"]:
        """Return the next state of each row."""

        def restored(rows: Array, units: Scaling) -> Array:
            return rows * jnp.array(units.spread) + jnp.array(units.centre)

        after = jax.vmap(self.transition)(
            restored(z, self.units), restored(action, self.action_units)
        )
        return (after - jnp.array(self.units.centre)) / jnp.array(self.units.spread)


class KnownTransitionPrior(eqx.Module):
    """This prior is Gaussian around a known transition, and learns only its scales."""

    given: KnownTransition
    log_scales: Float[Array, " latent"]

    def cost(
        self,
        before: Float[Array, "pair latent"],
        after: Float[Array, "pair latent"],
        action: Float[Array, "pair action"],
        spent: Float[Array, ""],
        key: PRNGKeyArray,
    ) -> Float[Array, ""]:
        """Return the mean negative log density of the later latents."""
        belief = GaussianBelief(self.given(before, action), jnp.exp(2 * floored(self.log_scales)))
        return belief.cost(after).sum(axis=1).mean()


class LinearEncoder(NamedTuple):
    """A linear encoder is a flow's starting point, with the units of its variables."""

    line: Dense
    """From the codes to the variables, in `units`."""
    units: Scaling


def fit_linear_encoder(
    transition: TransitionFunction, action_units: Scaling, codes: Pairs
) -> LinearEncoder:
    """Return the affine encoder under which the transition errs least.

    A flow cannot turn into its own mirror image, and would be slow to travel to units far from 1.
    """
    size = codes.after.shape[1]
    rows = codes.take(slice(min(_ROWS, _MOST_JACOBIAN_CELLS // (size**2 * (size + 1)))))
    white = standardising(rows.after, np.linalg.eigh(np.atleast_2d(np.cov(rows.after.T)))[1])
    before, after = white(rows.before), white(rows.after)
    given = KnownTransition(transition, Scaling.none(size), action_units)

    def errors(numbers: Array) -> Array:
        line = Dense(numbers[size:].reshape(size, size), numbers[:size])
        return (line(after) - given(line(before), rows.action)).ravel()

    # Not from 0, where many a transition has no slope.
    first = np.r_[np.ones(size), 0.1 * np.eye(size).ravel()]
    value, slopes = jax.jit(errors), jax.jit(jax.jacfwd(errors))
    _check_finite(value(first))
    numbers = least_squares(
        lambda numbers: np.asarray(value(numbers), float),
        first,
        lambda numbers: np.nan_to_num(np.asarray(slopes(numbers), float)),  # pyright: ignore[reportArgumentType]
        x_scale="jac",  # pyright: ignore[reportArgumentType]
        max_nfev=_LINE_EVALUATIONS,
    ).x
    centre, weight = numbers[:size], numbers[size:].reshape(size, size)
    spread = np.linalg.norm(weight, axis=0)
    # What no action moves has shrunk to nothing, and a flow must start out invertible.
    spread = np.where(spread > 1e-6 * spread.max(), spread, 1.0)
    left, values, right = np.linalg.svd(weight / spread)
    line = affine(left * np.maximum(values, _LEAST_SINGULAR_VALUE) @ right, np.zeros(size))
    return LinearEncoder(white.then(line), Scaling(centre=centre.tolist(), spread=spread.tolist()))


def _check_finite(values: Array | np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise SettingError(
            "The transition gave a value that is not finite. "
            "It must be defined for every state, and for every recorded action."
        )


def _copying_loss(prior: MarkovPrior, pairs: Pairs, spent: Array, key: PRNGKeyArray) -> Array:
    return jnp.mean((_means(prior, pairs.before, pairs.action) - pairs.after) ** 2)


def _means(prior: MarkovPrior, z: Array, action: Array) -> Float[Array, "row latent"]:
    return prior.belief(prior.bank, z, action).mean


def _slopes(given: KnownTransition, z: Array, action: Array) -> Float[Array, "row latent source"]:
    def next_state(causes: Array) -> Array:
        return given(*jnp.split(causes[None], [z.shape[1]], axis=1))[0]

    return jax.vmap(jax.jacfwd(next_state))(jnp.hstack([z, action]))


def distil(
    given: KnownTransition, variables: PairSplit, *, width: int, steps: int, seed: int
) -> tuple[MarkovPrior, float]:
    """Return a copy that can be saved, and its largest error as a share of a variable's noise.

    It starts as the transition's mean slopes, so an affine one is exact with no steps.
    """
    examples = PairSplit(*(p._replace(after=mapped(given, p.before, p.action)) for p in variables))
    _check_finite(np.vstack([part.after for part in examples]))
    seen = examples.training.take(slice(_ROWS))
    slopes = np.nan_to_num(mapped(eqx.Partial(_slopes, given), seen.before, seen.action)).mean(0)
    offset = np.mean(seen.after - np.hstack([seen.before, seen.action]) @ slopes.T, axis=0)

    errors = variables.held_out.after - examples.held_out.after
    noise = np.maximum(np.sqrt(np.mean(errors**2, axis=0)), 1.01 * np.exp(LEAST_LOG_SCALE))
    unfloored = LEAST_LOG_SCALE + np.log(np.expm1(np.log(noise) - LEAST_LOG_SCALE))
    sizes = len(slopes), seen.action.shape[1], width
    prior = MarkovPrior.create(*sizes, octaves=0, chances=None, key=jax.random.key(seed))
    *hidden, last = prior.bank.network.layers

    def ending(hidden: list[Dense], weight: Array, offset: Array | np.ndarray) -> MLP:
        last = affine(np.asarray(weight) * [1, 0], np.c_[offset, unfloored])
        return MLP((*hidden, last), smooth=True)

    bank = GaussianMechanism(ending(hidden, 0 * last.weight, offset), jnp.asarray(slopes))
    prior = eqx.tree_at(lambda p: p.bank, prior, bank)
    plan, multiples = Budget(steps, 1e-2, 0.01, "soap"), rates(prior, (lambda p: p.bank, 1.0))
    label = "Copying the transition"
    prior = train(prior, _copying_loss, examples, plan, label=label, seed=seed, multiples=multiples)
    *hidden, last = prior.bank.network.layers
    prior = eqx.tree_at(
        lambda p: p.bank.network, prior, ending(hidden, last.weight, last.bias[:, 0])
    )
    unseen = examples.held_out
    gaps = mapped(eqx.Partial(_means, prior), unseen.before, unseen.action) - unseen.after
    return prior, float(np.max(np.sqrt(np.mean(gaps**2, axis=0)) / noise))
