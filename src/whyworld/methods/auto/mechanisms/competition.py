"""Choosing each variable's form by how well it forecasts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from whyworld.core.progress import bar
from whyworld.data.windows import Series
from whyworld.methods.auto.discovery.transitions import typical_length
from whyworld.methods.auto.mechanisms.assembly import Forms, following
from whyworld.methods.auto.mechanisms.output_error import (
    Trials,
    drift,
    fit_output_error,
    predictable_steps,
)
from whyworld.models.priors.sparse import SparsePrior

_SHORTEST_HORIZON, _LONGEST_HORIZON = 16, 256
# Each later form has more terms and a longer memory, so it must cut the errors by this share.
_MARGIN = 0.02


class Winners(NamedTuple):
    """The winners are the forms that forecast best."""

    prior: SparsePrior
    plain: SparsePrior | None
    """The first forms, where any other won. They have no hidden state that could follow a change."""


def best_forms(
    forms: Forms,
    training: Sequence[Series],
    held_out: Sequence[Series],
    *,
    clock: int,
    horizon: int | None,
    steps: int,
    train_networks: Callable[[SparsePrior, int], SparsePrior],
) -> Winners:
    """Fit each form to forecasts as far ahead as they are any good, and keep the best.

    Forms are judged on training and held-out windows alike, since a held-out stretch may be calm.
    `train_networks` takes a prior and a horizon. It is called only if some equation leaves more
    unexplained than its rivals make up for.
    """
    prior, owners, rooms = forms
    untuned = prior.bank.coefficients
    horizon = horizon or _horizon(prior, training, clock)
    trials = Trials.of(prior, training, clock, horizon)
    if trials is None or not steps:
        return Winners(following(prior, owners[0]), None)
    unseen = Trials.of(prior, held_out, clock, horizon) if held_out else None
    checks = [trials] if unseen is None else [trials, unseen]
    is_free = np.isfinite(rooms) & (True if prior.rules is None else ~prior.rules.sets.any(axis=0))
    is_rival, free = (owners != owners[0]).any(axis=1), np.flatnonzero(is_free).tolist()

    def errors(rivals: Sequence[SparsePrior], variables: list[int]) -> np.ndarray:
        return np.mean([drift(rivals, check, variables) for check in checks], axis=0)

    def contest(latent: int) -> tuple[int, float]:
        """Return the rank of the best form, and its lead over the first."""
        ranks = [0, *np.flatnonzero(is_rival[:, latent]).tolist()]
        if len(ranks) == 1 or not is_free[latent]:
            return 0, 0.0
        sizes = errors([replace(prior, owners=owners[rank]) for rank in ranks], [latent])
        import os

        if os.environ.get("DBG"):
            print(
                "forms",
                latent,
                horizon,
                rooms[latent],
                [
                    drift(
                        [replace(prior, owners=owners[rank]) for rank in ranks], c, [latent]
                    ).round(2)
                    for c in checks
                ],
            )
        best = int(np.argmin(sizes + _MARGIN * np.arange(len(ranks))))
        return ranks[best], sizes[0] - sizes[best]

    with bar("Fitting forecasts", len(owners)) as advance:
        for rank, own in enumerate(owners):
            variables = [latent for latent in free if is_rival[rank, latent] or not rank]
            prior = fit_output_error(replace(prior, owners=own), trials, checks, variables, steps)
            advance(1)
    ranks, leads = np.transpose([*map(contest, range(prior.latents))])
    prior.bank.unit[owners[0][:, rooms <= leads]] = 0
    if np.any(prior.bank.unit):
        first = train_networks(following(prior, owners[0]), horizon)
        prior = replace(prior, bank=jax.tree.map(_with_first, prior.bank, first.bank))
        ranks, _ = np.transpose([*map(contest, range(prior.latents))])
    first = replace(prior, owners=owners[0])
    best = owners[ranks.astype(int), :, range(prior.latents)].T
    import os
    if os.environ.get("UNTUNED") and not np.any(prior.bank.unit):
        plain = following(replace(prior, bank=replace(prior.bank, coefficients=untuned)), owners[0])
        winner = fit_output_error(replace(prior, owners=best), trials, checks, free, steps) if ranks.any() else first
        winner = [first, winner][np.argmin(errors([first, winner], free))]
        return Winners(following(winner, winner.owners), plain)
    if ranks.any():
        winner = fit_output_error(replace(prior, owners=best), trials, checks, free, steps)
        # Forms that each do well beside recorded causes may yet run off together.
        if np.argmin(errors([first, winner], free)):
            return Winners(following(winner, best), following(first, owners[0]))
    return Winners(following(first, owners[0]), None)


def _horizon(prior: SparsePrior, series: Sequence[Series], clock: int) -> int:
    length = typical_length(series) // clock - prior.depth
    # Of a long run a forecast takes a quarter at most, so that there are many to learn from.
    longest = int(
        np.clip(max(length // 4, min(length, 2 * _SHORTEST_HORIZON)), 1, _LONGEST_HORIZON)
    )
    trials = Trials.of(prior, series, clock, longest, 16 * longest)
    return (
        1
        if trials is None
        else min(max(2 * predictable_steps(prior, trials), _SHORTEST_HORIZON), longest)
    )


def _with_first(whole: np.ndarray, first: np.ndarray) -> np.ndarray:
    """The first forms come first in a bank."""
    return np.concatenate([first, whole[len(first) :]])
