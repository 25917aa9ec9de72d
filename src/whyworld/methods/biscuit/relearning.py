"""New mechanisms for the variables that changed, each starting from its old one."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from whyworld.data.windows import Series
from whyworld.models.priors.interactions import InteractionPrior
from whyworld.models.priors.markov import MarkovPrior
from whyworld.models.priors.targets import TargetPrior
from whyworld.training.devices import ShardedBatches
from whyworld.training.loop import Budget, descend_keeping, rates
from whyworld.training.pairs import BATCH, Pairs, mapped

BankedPrior = InteractionPrior | MarkovPrior | TargetPrior
_Best = tuple[PyTree, Float[np.ndarray, "pair latent"]]
"""A bank of mechanisms, and their costs."""

_VALIDATION_ROWS = 4096
_CLEAR_GAIN = 0.1


def mechanism_loss(prior: BankedPrior, pairs: Pairs, spent: Array, key: PRNGKeyArray) -> Array:
    """Return the mean negative log density of the later variables."""
    return prior.costs(*pairs).sum(axis=1).mean()


def relearn(
    prior: BankedPrior,
    variables: Sequence[Series],
    diagnosed: Bool[np.ndarray, " latent"],
    *,
    steps: int,
    seed: int,
) -> BankedPrior:
    """Return the prior with one more environment, by fine-tuning its mechanisms.

    A mechanism is replaced if it was diagnosed, or if a refit clearly helps. Each stops at the step
    that suits the pairs held out, which may be the first.
    """
    pairs, latents = Pairs.of(variables), prior.latents
    if isinstance(prior, InteractionPrior) and prior.blur:
        pairs = pairs.blurred(prior.blur, np.random.default_rng(seed))
    spared = min(max(pairs.size // 4, 1), _VALIDATION_ROWS)
    validation, seen = pairs.take(slice(spared)), pairs.take(slice(spared * (pairs.size > 1), None))
    known = replace(
        prior,
        bank=prior.start(prior.scenario(0), key=None),
        owners=jnp.arange(latents)[None],
        changes=prior.changes[:1],
    )
    best = jax.tree.map(np.array, known.bank)
    old = lowest = np.zeros((1, latents))

    def keep_best(kept: _Best, model: BankedPrior, spent: float) -> _Best:
        (best, lowest), new = kept, mapped(model.costs, *validation)
        better = new.mean(axis=0) < lowest.mean(axis=0)
        best = jax.tree.map(np.array, best)
        for stored, part in zip(jax.tree.leaves(best), jax.tree.leaves(model.bank), strict=True):
            stored[better] = np.asarray(part)[better]
        return best, np.where(better, new, lowest)

    if pairs.size:
        old = mapped(known.costs, *validation)
        best, lowest = descend_keeping(
            known,
            mechanism_loss,
            ShardedBatches.rows(seen.size, BATCH, seen.take),
            # The fewer the pairs, the sooner they are learned by heart, and checks are far apart.
            Budget(steps, 5e-3 * min(seen.size / 1000, 1) ** 0.5, 0.05),
            label="Relearning mechanisms",
            seed=seed,
            multiples=rates(known, (lambda p: p.bank, 1.0)),
            kept=(best, old),
            keep=keep_best,
        )
    gains = old - lowest
    changed = diagnosed | (gains.mean(0) - 3 * gains.std(0) / len(gains) ** 0.5 > _CLEAR_GAIN)
    owners = np.where(changed, len(prior.bank.slopes) + np.cumsum(changed) - 1, prior.owners[0])
    return replace(
        prior,
        bank=jax.tree.map(
            lambda rest, new: jnp.concatenate([rest, new[changed]]), prior.bank, best
        ),
        owners=jnp.vstack([prior.owners, owners]),
        changes=jnp.vstack([prior.changes, changed]),
    )
