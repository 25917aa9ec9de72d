"""VCD's adaptation (Eq. 13): local mechanisms for a new environment, and the mask that picks them.

On a few episodes any free mechanism fits better than the shared one, changed or not. So each learns
in several folds at once, and what a fold left out says how much of that gain is real.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from whyworld.data.windows import Series, Windows
from whyworld.methods.stages import Task
from whyworld.methods.vcd.elbo import NegativeELBO
from whyworld.methods.vcd.settings import VCDSettings
from whyworld.methods.vcd.shared import elbo_on, newest
from whyworld.models.nn.networks import Dense
from whyworld.models.priors.recurrent_causal import CausalPrior
from whyworld.models.priors.recurrent_prior import Transition, stacked
from whyworld.models.world_model import WorldModel
from whyworld.training.loop import descend, descend_keeping, rates

_Tree = TypeVar("_Tree")

# Each fold then learns from three quarters of the data, and costs as much as the final fit.
_FOLDS = 4
# Windows per fold to judge on. Their codes' noise is drawn afresh, so repeats are of use too.
_JUDGED_WINDOWS = 32
# The maps of the inputs have few entries, so they take the lesser share of the steps.
_REMAPPING_SHARE = 0.3
# Adam moves an entry by about the rate a step. One may have to move by several units, as when a
# spring is four times as stiff, and has about 300 steps at a falling rate to do so.
_REMAPPING_RATE = 0.02
# No draw of a gate overturns this logit.
_CERTAIN = 30.0


class _Banks(eqx.Module):
    """A bank for each fold, and a last one that learns from all the data."""

    mechanisms: Transition
    """With leading axes (bank, latent)."""
    remaps: Float[Array, "bank latent source+1 source"]
    """What each source, and a constant, adds to each of a mechanism's inputs."""

    def merged(self, parents: Bool[Array, "latent source"]) -> Transition:
        """Return the mechanisms with the maps multiplied into their input weights."""
        # A variable's own past carries its momentum, which a changed force leaves alone.
        others = parents & ~jnp.eye(*parents.shape, dtype=bool)

        def remapped(layer: Dense) -> Dense:
            added = (self.remaps * others[:, None]) @ layer.weight
            return Dense(layer.weight + added[..., :-1, :], layer.bias + added[..., -1, :])

        layers = tuple(map(remapped, self.mechanisms.gru.projections))
        return eqx.tree_at(lambda bank: bank.gru.projections, self.mechanisms, layers)


class _FoldLoss(eqx.Module):
    """This loss is the negative ELBO under the likeliest graph, with a bank for each group."""

    model: WorldModel
    elbo: NegativeELBO

    def __call__(self, banks: _Banks, batch: Windows, spent: Array, key: PRNGKeyArray) -> Array:
        return self.elbo(self._with(banks), batch, spent, key)

    @eqx.filter_jit
    def costs(self, banks: _Banks, batch: Windows, key: PRNGKeyArray) -> Float[Array, " latent"]:
        """Return each mechanism's cost per frame."""
        return self.elbo.costs(self._with(banks), batch, key)[1]

    def _with(self, banks: _Banks) -> WorldModel:
        prior = cast(CausalPrior, self.model.prior)
        parents = prior.edge_logits > 0
        merged = banks.merged(parents)
        certain = CausalPrior(prior.shared, (), jnp.where(parents, _CERTAIN, -_CERTAIN), ())
        for bank in range(len(banks.remaps)):
            certain = certain.extended(_member(merged, bank), jnp.full(prior.latents, _CERTAIN))
        return WorldModel(self.model.codec, certain)


class _Best(NamedTuple):
    """Each variable's mechanisms at the step where they did best on what they had not seen."""

    banks: _Banks
    costs: Float[np.ndarray, " latent"]

    def updated(self, banks: _Banks, costs: Float[np.ndarray, " latent"]) -> "_Best":
        better = costs < self.costs

        def chosen(new: Array, old: Array) -> np.ndarray:
            return np.where(better.reshape(-1, *[1] * (new.ndim - 2)), new, old)

        return _Best(jax.tree.map(chosen, banks, self.banks), np.where(better, costs, self.costs))


def adapt(
    model: WorldModel, task: Task, settings: VCDSettings, changed: Bool[np.ndarray, " latent"]
) -> WorldModel:
    """Learn only a local bank and its mask. The mask takes the place of `changed`.

    The bank starts as the shared one. It first learns a linear map of each mechanism's inputs,
    and then all its weights for as long as that helps on held-out frames.
    """
    prior, series = cast(CausalPrior, model.prior), newest(task)
    training, held_out = _folds(series, settings.window)
    count, (latents, sources) = training[-1].environment, prior.edge_logits.shape
    elbo, batches = elbo_on(model, training, settings)
    loss, budget = _FoldLoss(model, elbo), settings.adapt_budget(task.effort)
    remapping = round(_REMAPPING_SHARE * budget.steps)
    copies = _Banks(
        stacked([prior.shared] * count), jnp.zeros((count, latents, sources + 1, sources))
    )
    remapped = descend(
        copies,
        loss,
        batches,
        budget._replace(steps=remapping, rate=_REMAPPING_RATE),
        label="Adapting the inputs",
        seed=task.seed,
        multiples=rates(copies, (lambda banks: banks.remaps, 1.0), rest=0.0),
    )
    whole = [episode._replace(environment=count) for episode in series]
    seen, unseen = (_judge(model, part, settings, task.seed) for part in (whole, held_out))
    start = _Best(remapped, unseen(remapped))
    best = descend_keeping(
        remapped,
        loss,
        batches,
        budget._replace(steps=budget.steps - remapping),
        label="Adapting",
        seed=task.seed,
        multiples=rates(copies, (lambda banks: banks.remaps, 0.0), rest=1.0),
        kept=start,
        keep=lambda best, banks, spent: best.updated(banks, unseen(banks)),
    )
    # The maps are too small to overfit much, so their gain counts on the frames that they saw.
    gains = seen(copies) - seen(remapped) + start.costs - best.costs
    # Eq. 13 is linear in the mask, so a mechanism is a target just if it earns its price.
    profits = sum(len(episode.values) for episode in series) * (gains - settings.adapt_penalty)
    bank = jax.device_put(_member(best.banks.merged(prior.edge_logits > 0), -1))
    return WorldModel(model.codec, prior.extended(bank, jnp.clip(profits, -_CERTAIN, _CERTAIN)))


def _judge(
    model: WorldModel, series: Sequence[Series], settings: VCDSettings, seed: int
) -> Callable[[_Banks], Float[np.ndarray, " latent"]]:
    """Return a function that gives each mechanism's cost, always on the same windows and noise."""
    elbo, batches = elbo_on(model, series, settings.model_copy(update={"batch": _JUDGED_WINDOWS}))
    batch = _member(batches(np.random.default_rng(seed), 1), 0)
    return lambda banks: np.asarray(
        _FoldLoss(model, elbo).costs(banks, batch, jax.random.key(seed))
    )


def _folds(series: Sequence[Series], window: int) -> tuple[list[Series], list[Series]]:
    """Return what each bank learns from and what each fold left out, as environments from 1."""
    pieces = []
    for episode in series:
        frames = len(episode.values)
        parts = max(frames // window, 2 if len(series) == 1 else 1)
        ends = np.linspace(0, frames, parts + 1).round().astype(int)
        pieces += [episode.cut(start, stop) for start, stop in pairwise(ends)]
    count = min(_FOLDS, len(pieces))
    held_out = [piece._replace(environment=1 + at % count) for at, piece in enumerate(pieces)]
    training = [
        piece._replace(environment=fold)
        for fold in range(1, count + 1)
        for piece in held_out
        if piece.environment != fold
    ]
    return [*training, *(episode._replace(environment=count + 1) for episode in series)], held_out


def _member(stack: _Tree, index: int) -> _Tree:
    return jax.tree.map(lambda part: part[index], stack)
