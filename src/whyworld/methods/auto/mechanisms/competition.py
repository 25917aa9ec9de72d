"""Choosing each variable's form by how well it forecasts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from whyworld.core.progress import bar
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.transitions import typical_length
from whyworld.methods.auto.mechanisms.assembly import Forms
from whyworld.methods.auto.mechanisms.banks import following, starting_with
from whyworld.methods.auto.mechanisms.output_error import drift, fit_output_error
from whyworld.methods.auto.mechanisms.simulation import Players, Trials, simulate
from whyworld.models.priors.sparse import SparsePrior

_SHORTEST_HORIZON, _LONGEST_HORIZON = 16, 256
# Each later form has more terms and a longer memory, so it must cut the errors by this share.
_MARGIN = 0.02
# So many variables are fitted to run free together, which bounds the work.
_GROUP = 8
# In standard deviations. Past twice the time to such an error, forecasts teach nothing.
_UNPREDICTABLE = 0.5


class Winners(NamedTuple):
    """The winners are the forms that forecast best."""

    prior: SparsePrior
    plain: SparsePrior | None
    """For diagnosis, the first forms wherever they leave out no curve, if any of those lost.

    They have no hidden state that could follow a change.
    """


def best_forms(
    forms: Forms,
    training: Sequence[Series],
    held_out: Sequence[Series],
    *,
    clock: int,
    horizon: int | None,
    steps: int,
    train_networks: Callable[[SparsePrior, int, Trials], SparsePrior],
) -> Winners:
    """Fit each form to forecasts as far ahead as they are any good, and keep the best.

    Forms are judged on training and held-out windows alike, since a held-out stretch may be calm.
    `train_networks` takes a prior, a horizon and held-out trials.
    It is called only if some equation leaves more
    unexplained than its rivals make up for.
    """
    prior, owners, rooms = forms
    horizon = horizon or _horizon(prior, training, clock)
    trials = Trials.of(prior, training, clock, horizon)
    if trials is None or not steps:
        return Winners(following(prior, owners[0]), None)
    unseen = Trials.of(prior, held_out, clock, horizon) if held_out else None
    checks = [trials] if unseen is None else [trials, unseen]
    is_free = np.isfinite(rooms) & (True if prior.rules is None else ~prior.rules.sets.any(axis=0))
    is_entered = (owners != owners[0]).any(axis=1)
    is_entered[0] = is_entered.any(axis=0)
    ranks, latents = np.nonzero(is_entered & is_free)
    rivals = Players(latents, owners[ranks, :, latents].T, np.arange(len(ranks)))

    def contest() -> tuple[Int[np.ndarray, " latent"], Float[np.ndarray, " latent"]]:
        """Return the rank of each variable's best form, and its lead over the first."""
        sizes = np.where(np.arange(len(owners))[:, None], np.inf, np.zeros(prior.latents))
        if len(ranks):
            sizes[ranks, latents] = drift([prior], checks, rivals)[0]
        import os
        if os.environ.get("DBG"): print("forms", horizon, rooms.round(2), sizes.T.round(2))
        best = np.argmin(sizes + _MARGIN * np.arange(len(sizes))[:, None], axis=0)
        return best, sizes[0] - sizes[best, range(prior.latents)]

    def tuned(chosen: Int[np.ndarray, "environment latent"]) -> SparsePrior:
        start = replace(prior, owners=chosen)
        players = Players.together(start, np.flatnonzero(is_free).tolist(), _GROUP)
        return fit_output_error(start, players, checks, steps)

    with bar("Fitting forecasts", 2) as advance:
        untuned, prior = prior, fit_output_error(prior, rivals, checks, steps)
        winners, leads = contest()
        advance(1)
        # Each form was fitted beside recorded causes. The first now learn to run together.
        first = replace(untuned.bank, unit=prior.bank.unit.copy())
        first.unit[owners[0][:, rooms <= leads]] = 0
        prior = replace(prior, bank=starting_with(prior.bank, following(replace(prior, bank=first), owners[0]).bank))
        prior = tuned(owners[0])
        advance(1)
    if np.any(prior.bank.unit):
        networked = train_networks(following(prior, owners[0]), horizon, checks[-1])
        prior = replace(prior, bank=starting_with(prior.bank, networked.bank))
        winners = np.where(rooms > leads, contest()[0], winners)
    if winners.any():
        best = owners[winners, :, range(prior.latents)].T
        winner = tuned(best)
        # Forms that each do well beside recorded causes may yet run off together.
        sizes = [drift([one], checks, Players.together(one, range(prior.latents), prior.latents)).mean() for one in (prior, winner)]
        if sizes[1] < sizes[0]:
            plain = np.where(rooms > 0, best, owners[0])
            is_other = (plain != best).any()
            return Winners(following(winner, best), following(prior, plain) if is_other else None)
    return Winners(following(prior, owners[0]), None)


def _horizon(prior: SparsePrior, series: Sequence[Series], clock: int) -> int:
    length = typical_length(series) // clock - prior.depth
    # Of a long run a forecast takes a quarter at most, so that there are many to learn from.
    longest = int(
        np.clip(max(length // 4, min(length, 2 * _SHORTEST_HORIZON)), 1, _LONGEST_HORIZON)
    )
    trials = Trials.of(prior, series, clock, longest, 16 * longest)
    if trials is None:
        return 1
    errors, seen, _ = simulate(prior, trials, Players.together(prior, range(prior.latents), prior.latents))
    sizes = np.sqrt(np.sum(errors**2, axis=-1) / np.maximum(seen.sum(axis=-1), 1))
    predictable = int(np.argmax([*(np.median(sizes, axis=1) > _UNPREDICTABLE), True]))
    return min(max(2 * predictable, _SHORTEST_HORIZON), longest)
