"""Choosing each variable's form by how well it forecasts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from whyworld.core.progress import bar
from whyworld.data.split import least_typical_length
from whyworld.data.windows import Series
from whyworld.methods.auto.mechanisms.assembly import Forms
from whyworld.methods.auto.mechanisms.banks import following, silenced, starting_with
from whyworld.methods.auto.mechanisms.output_error import TRIAL_STEPS, drift, fit_output_error
from whyworld.methods.auto.mechanisms.simulation import Players, Trials, simulate
from whyworld.models.priors.sparse import SparsePrior

_SHORTEST_HORIZON, _LONGEST_HORIZON = 16, 256
# Each later form has more terms and a longer memory, so it must cut the errors by this share.
_MARGIN = 0.02
# So many variables are fitted to run free together, which bounds the work.
_GROUP = 8
# A network finds more than the quick test of its room does, so a rival must lead by more.
_UNSEEN_ROOM = 0.3
# In standard deviations. Past twice the time to such an error, forecasts teach nothing.
_UNPREDICTABLE = 0.5


class Winners(NamedTuple):
    """The winners are the forms that forecast best."""

    prior: SparsePrior
    plain: SparsePrior | None
    """For diagnosis, the fits to single steps, if those differ.

    They are the first forms, which have no hidden state that could follow a change, unless those
    leave out a curve.
    """


class Contest(NamedTuple):
    """A contest is the forecasts on which forms are fitted and judged."""

    checks: list[Trials]
    """Training windows, then any held-out ones. Both judge, since the latter may be calm."""
    horizon: int
    steps: int
    """Of Gauss-Newton, for each fit."""

    @classmethod
    def of(
        cls,
        prior: SparsePrior,
        parts: Sequence[Sequence[Series]],
        clock: int,
        horizon: int | None,
        steps: int,
    ) -> Self:
        """Look as far ahead as forecasts are any good, unless a `horizon` is given."""
        horizon = horizon or _horizon(prior, parts[0], clock)
        trials = [Trials.of(prior, series, clock, horizon) for series in parts if series]
        return cls([*filter(None, trials)] if trials[0] else [], horizon, steps)


class _Field(NamedTuple):
    """The field is the forms that are entered in a contest."""

    forms: Forms
    checks: list[Trials]
    is_free: Bool[np.ndarray, " latent"]
    ranks: Int[np.ndarray, " player"]
    rivals: Players

    @classmethod
    def of(cls, forms: Forms, checks: list[Trials]) -> Self:
        untuned, owners, rooms, _ = forms
        # A rule needs no equation, and parents that only a network could find are left to one.
        is_free = np.isfinite(rooms) & (untuned.rules is None or ~untuned.rules.sets.any(axis=0))
        is_entered = (owners != owners[0]).any(axis=1)
        is_entered[0] = is_entered.any(axis=0)
        ranks, latents = np.nonzero(is_entered & is_free)
        rivals = Players(latents, owners[ranks, :, latents].T, np.arange(len(ranks)))
        return cls(forms, checks, is_free, ranks, rivals)

    def judged(
        self, prior: SparsePrior
    ) -> tuple[Int[np.ndarray, " latent"], Float[np.ndarray, " latent"]]:
        """Return the rank of each variable's best form, and its lead over the first."""
        ranks = np.arange(len(self.forms.owners))[:, None]
        sizes = np.where(ranks, np.inf, np.zeros(prior.latents))
        if len(self.ranks):
            sizes[self.ranks, self.rivals.latents] = drift([prior], self.checks, self.rivals)[0]
        best = np.argmin(sizes + _MARGIN * ranks, axis=0)
        return best, sizes[0] - sizes[best, range(prior.latents)]

    def fitted_apart(self, steps: int) -> SparsePrior:
        """Fit each form as it runs free beside its recorded causes."""
        untuned, _, _, is_markov = self.forms
        players = self.rivals.take(~is_markov[self.rivals.latents])
        return fit_output_error(untuned, players, self.checks, steps)

    def fitted_together(self, prior: SparsePrior, steps: int) -> SparsePrior:
        """Fit the forms that the prior follows as they run free together."""
        tuned = np.flatnonzero(self.is_free & ~self.forms.is_markov).tolist()
        return fit_output_error(prior, Players.together(prior, tuned, _GROUP), self.checks, steps)

    def error_of(self, prior: SparsePrior) -> float:
        return float(drift([prior], self.checks, Players.everyone(prior)).mean())


def best_forms(
    forms: Forms,
    contest: Contest,
    train_networks: Callable[[SparsePrior, SparsePrior], SparsePrior],
) -> Winners:
    """Fit each form to forecasts, and keep each variable's best.

    Networks are trained only where an equation leaves more unexplained than its rivals make up for.
    """
    (untuned, owners, rooms, _), (checks, _, steps) = forms, contest
    if not checks or not steps:
        return Winners(following(untuned, owners[0]), None)
    field = _Field.of(forms, checks)
    with bar("Fitting forecasts", 2) as advance:
        prior = field.fitted_apart(steps)
        winners, leads = field.judged(prior)
        is_curved = (rooms > 0) & (leads < rooms + _UNSEEN_ROOM)
        advance(1)
        # Where others lead, the first forms are only a yardstick, and a rough fit will do.
        rough = min(TRIAL_STEPS, steps) if winners.any() and not is_curved.any() else steps
        first = following(field.fitted_together(silenced(untuned, ~is_curved), rough), owners[0])
        advance(1)
    stepwise = following(silenced(untuned, ~is_curved), owners[0])
    if first.bank.unit.any():
        stepwise = first = train_networks(first, _unhedged(first, stepwise))
    prior = replace(prior, bank=starting_with(prior.bank, first.bank))
    if first.bank.unit.any():
        winners = np.where(is_curved, field.judged(prior)[0], winners)
    best = owners[winners, :, range(prior.latents)].T
    winner = field.fitted_together(replace(prior, owners=best), steps) if winners.any() else prior
    # Forms that each do well beside recorded causes may yet run off together.
    if winners.any() and field.error_of(winner) >= field.error_of(prior):
        winner, best = field.fitted_together(prior, steps - rough), owners[0]
    chosen = following(winner, best)
    if (best == owners[0]).all() and np.array_equal(
        chosen.bank.coefficients, stepwise.bank.coefficients
    ):
        return Winners(first, None)
    plain = replace(prior, bank=starting_with(untuned.bank, stepwise.bank))
    return Winners(chosen, following(plain, np.where(rooms > 0, best, owners[0])))


def _unhedged(tuned: SparsePrior, stepwise: SparsePrior) -> SparsePrior:
    """Return the prior in which each mechanism with a network has its fit to single steps.

    Fitted to forecasts, an equation hedges against what it misses, such as a bounce. Its network
    would have to undo that everywhere.
    """
    coefficients, curved = np.array(tuned.bank.coefficients), tuned.bank.unit > 0
    coefficients[curved] = stepwise.bank.coefficients[curved]
    return replace(tuned, bank=replace(tuned.bank, coefficients=coefficients))


def _horizon(prior: SparsePrior, series: Sequence[Series], clock: int) -> int:
    length = least_typical_length(series) // clock - prior.depth
    # Of a long run a forecast takes a quarter at most, so that there are many to learn from.
    longest = min(max(length // 4, min(length, 2 * _SHORTEST_HORIZON), 1), _LONGEST_HORIZON)
    if (trials := Trials.of(prior, series, clock, longest, rows=0)) is None:
        return 1
    errors, seen, _ = simulate(prior, trials, Players.everyone(prior))
    sizes = np.sqrt(np.sum(errors**2, axis=-1) / np.maximum(seen.sum(axis=-1), 1))
    predictable = int(np.argmax([*(np.median(sizes, axis=1) > _UNPREDICTABLE), True]))
    return min(max(2 * predictable, _SHORTEST_HORIZON), longest)
