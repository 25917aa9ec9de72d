"""How each variable answers its causes: in the model, and in new recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from whyworld.analysis.equations import WrittenEquation, written_equations
from whyworld.core.kinds import whole_turns
from whyworld.core.scaling import Scaling
from whyworld.data.clock import coarsen
from whyworld.data.windows import Series, WindowSource
from whyworld.models.deferred import Array, filter_jit, jax, jnp
from whyworld.models.inference import encode, touch_chances
from whyworld.models.padding import in_chunks
from whyworld.models.priors.prior import AbstractPrior
from whyworld.models.scenario import Clamps, Scenario
from whyworld.models.unroll import unroll
from whyworld.models.world_model import WorldModel
from whyworld.stats.regression import robust_fit

_STEPS = 2048
_FEWEST_STEPS = 20
_TICKS, _BACKGROUNDS = 16, 16
_KNOTS = (0.25, 0.5, 0.75)
_LINE_PENALTY, _BEND_PENALTY = 0.003, 0.03
_GLITCH = 5


class Response(NamedTuple):
    """A response is the partial dependence of a variable on one cause, before and after."""

    cause: str
    values: Float[np.ndarray, " tick"]
    before: Float[np.ndarray, " tick"]
    """The model's mean answer when the cause alone is shifted to each value."""
    after: Float[np.ndarray, " tick"]
    """Plus this cause's share of the model's errors. NaN where the recordings did not go."""
    steps: Float[np.ndarray, "2 step"]
    """Recorded values and answers, less what the other causes account for."""

    @property
    def sign(self) -> int:
        """Whether the model's curve rises or falls. It is 0 where half of that is undone again."""
        moves = np.diff(self.before)
        return int(np.sign(moves.sum())) * bool(abs(moves.sum()) > np.abs(moves).sum() / 2)


class MechanismSummary(NamedTuple):
    """A mechanism's summary is its responses and its equation, in the user's units."""

    variable: str
    subject: str
    """What answers: the variable's step, or its next value where it hardly persists."""
    responses: list[Response]
    """That to any blamed input, and then the strongest first."""
    spread: float
    """Of the recorded answers."""
    before: tuple[WrittenEquation, float] | None
    """The model's own equation, if it has one, and the share of its answers that this explains."""
    after: tuple[WrittenEquation, float] | None
    """If it changed, the same terms fitted to the recorded answers."""


@dataclass(frozen=True)
class StepSample:
    """A step sample holds recorded steps, half of them from where something changed."""

    model: WorldModel
    environment: int
    names: Sequence[str]
    units: Scaling
    """Of the variables, then the actions."""
    past: Float[np.ndarray, "step memory source"]
    outcome: Float[np.ndarray, "step latent"]
    complete: Bool[np.ndarray, "step source"]
    """Elsewhere a value is missing, and the mean stands in."""
    changed: Bool[np.ndarray, "step latent"]

    @classmethod
    def of(
        cls,
        model: WorldModel,
        environment: int,
        names: Sequence[str],
        units: Scaling,
        series: Sequence[Series],
        changed: Sequence[Bool[np.ndarray, "time latent"]],
    ) -> Self | None:
        """Return a sample of these episodes' steps, or None where there are too few."""
        length = model.one_step_prior.memory + 1
        coarse = [
            coarsen(episode, model.clock) for episode in _without_glitches(encode(model, series))
        ]
        reach = (length - 1) * model.clock
        inside = np.concatenate(
            [np.arange(len(episode.values))[::-1] >= reach for episode in coarse]
        )
        if len(starts := np.flatnonzero(inside)) < _FEWEST_STEPS:
            return None
        flags = np.concatenate([f[: len(c.values)] for f, c in zip(changed, coarse, strict=True)])
        flags = flags[starts + reach]
        odds = 1 / len(flags) + flags.any(axis=1) / max(flags.any(axis=1).sum(), 1)
        picks = np.random.default_rng(0).choice(
            len(odds), min(len(odds), _STEPS), replace=False, p=odds / odds.sum()
        )
        windows = WindowSource(coarse, length, whole=0, stride=model.clock).windows(starts[picks])
        table = np.concatenate([windows.values, windows.actions], axis=-1, dtype=np.float64)
        if (periods := model.prior.angles()) is not None:
            # An angle's whole turns are no part of its value, here as in the mechanisms.
            table -= whole_turns(table[:, -2:-1], periods[: len(names)])
        complete = np.ones((len(picks), len(names)), bool)
        complete[:, : model.prior.latents] = windows.seen.all(axis=1)
        past, outcome = table[:, :-1], table[:, -1, : model.prior.latents]
        return cls(model, environment, names, units, past, outcome, complete, flags[picks])

    def laws(
        self, latents: Sequence[int], blamed: Mapping[int, str | None]
    ) -> list[MechanismSummary]:
        """Return a summary of each such mechanism that has a cause and enough complete steps.

        `blamed` has those that changed, each with any input that acts otherwise.
        """
        causes = {
            latent: parents
            for latent in latents
            if (parents := self._causes(latent))
            and self.complete[:, [latent, *parents]].all(axis=1).sum() >= _FEWEST_STEPS
        }
        sources = sorted({source for parents in causes.values() for source in parents})
        if not sources:
            return []
        flaws = self._touched.sum(axis=1) + (~self.complete).sum(axis=1)
        backgrounds = self.past[np.argsort(flaws, kind="stable")[:_BACKGROUNDS]]
        shifted = np.tile(backgrounds, (len(sources), _TICKS, 1, 1, 1))
        for table, source in zip(shifted, sources, strict=True):
            low, high = np.quantile(self.past[self.complete[:, source], -1, source], (0.01, 0.99))
            table[..., source] += (
                np.linspace(low, high, _TICKS)[:, None, None] - table[..., -1:, source]
            )
        answers = self._expected(shifted.reshape(-1, *self.past.shape[1:]))
        answers = answers.reshape(*shifted.shape[:3], -1).mean(axis=2)
        curves = dict(zip(sources, zip(shifted, answers, strict=True), strict=True))
        return [self._law(latent, parents, curves, blamed) for latent, parents in causes.items()]

    def _causes(self, latent: int) -> dict[int, int]:
        """Return each cause's delay.

        An action that switches a mechanism on is no argument of it.
        """
        edges, _, delays, *_ = self.model.prior.structure()
        sources = np.flatnonzero(np.asarray(edges)[latent] > 0.5).tolist()
        if self.model.prior.structure().interactions is not None:
            sources = [source for source in sources if source < self.model.prior.latents]
        waits = np.zeros(len(self.names), int) if delays is None else np.asarray(delays)[latent]
        return {source: min(int(waits[source]), self.past.shape[1] - 1) for source in sources}

    def _law(
        self,
        latent: int,
        causes: dict[int, int],
        curves: dict[int, tuple[np.ndarray, np.ndarray]],
        blamed: Mapping[int, str | None],
    ) -> MechanismSummary:
        centre, spread = np.array(self.units.centre), np.array(self.units.spread)
        complete = np.logical_and.reduce(self.complete[:, [latent, *causes]], axis=1)
        usable = _enough(complete & ~self._touched[:, latent], complete)
        rows = _enough(usable & self.changed[:, latent], usable)
        now, outcome, name = self.past[:, -1, latent], self.outcome[:, latent], self.names[latent]
        equation = self._equations[latent]
        stepwise = latent in self._persistent if equation is None else equation.is_stepwise

        def answer(following: np.ndarray, now: np.ndarray) -> np.ndarray:
            scaled = spread[latent] * (following - stepwise * now)
            return scaled + (0 if stepwise else centre[latent])

        expected, recorded = answer(self._foreseen[:, latent], now), answer(outcome, now)
        before = after = None
        if equation is not None:
            effects = equation.columns(self.past[usable, ::-1]).std(axis=0) * abs(equation.weights)
            equation = equation.ordered(effects)
            columns = equation.columns(self.past[:, ::-1])
            before = equation, _explained(columns @ equation.weights, expected, usable)
            if latent in blamed:
                after = _refitted(equation, columns[rows], expected[rows], recorded[rows])

        def revision(past: np.ndarray) -> np.ndarray:
            """Return what refitting adds to each answer, so that curves and equations agree."""
            history = past.reshape(-1, *past.shape[-2:])[:, ::-1]
            if before is None or after is None:
                return np.zeros(past.shape[:-2])
            return (after[0].value(history) - before[0].value(history)).reshape(past.shape[:-2])

        readings = np.column_stack([self.past[:, -1 - d, cause] for cause, d in causes.items()])
        errors = (recorded - expected)[rows] - revision(self.past[rows])
        shares = _AdditiveModel.of(readings[rows], errors.clip(*np.quantile(errors, (0.01, 0.99))))
        responses = []
        for place, source in enumerate(causes):
            shifted, answers = curves[source]
            origins, seen = shifted[..., -1, :].mean(axis=1), readings[rows, place]
            ticks, old = origins[:, source], answer(answers[:, latent], origins[:, latent])
            new = old + revision(shifted).mean(axis=1)
            left = np.interp(seen, ticks, new) + shares.of_cause(place, seen) + shares.left
            new += shares.of_cause(place, ticks)
            strength, gap = np.ptp(old) + np.std(new - old), ticks[1] - ticks[0]
            new[(ticks < seen.min() - gap) | (ticks > seen.max() + gap)] = np.nan
            values, seen = (
                centre[source] + spread[source] * standard for standard in (ticks, seen)
            )
            response = Response(self.names[source], values, old, new, np.array([seen, left]))
            responses.append((strength, response))
        responses.sort(key=lambda pair: (pair[1].cause != blamed.get(latent), -pair[0]))
        subject = f"Δ{name}" if stepwise else f"next {name}"
        chosen = [response for _, response in responses]
        return MechanismSummary(name, subject, chosen, float(recorded[rows].std()), before, after)

    @cached_property
    def _equations(self) -> list[WrittenEquation | None]:
        tested = replace(self.model, prior=self.model.one_step_prior)
        return written_equations(tested, self.environment, self.names, self.units)

    @cached_property
    def _persistent(self) -> list[int]:
        steps = self.outcome - self.past[:, -1, : self.outcome.shape[1]]
        return [
            latent
            for latent, rows in enumerate(self.complete.T[: steps.shape[1]])
            if rows.any() and steps[rows, latent].var() < self.outcome[rows, latent].var() / 2
        ]

    @cached_property
    def _touched(self) -> Bool[np.ndarray, "step latent"]:
        if self.model.prior.structure().interactions is None:
            return np.zeros(self.outcome.shape, bool)
        latents, actions = np.split(self.past[:, -1], [self.model.prior.latents], axis=1)
        return touch_chances(self.model, latents, actions) > 0.5

    @cached_property
    def _foreseen(self) -> Float[np.ndarray, "step latent"]:
        return self._expected(self.past)

    def _expected(
        self, past: Float[np.ndarray, "step memory source"]
    ) -> Float[np.ndarray, "step latent"]:
        prior = self.model.one_step_prior
        if (host := prior.on_host(scenario := prior.scenario(self.environment))) is not None:
            return host.predict(past[:, ::-1])[0]
        means = partial(_last_means, prior, scenario)
        # One size serves the recorded steps and the shifted ones.
        padded = np.pad(past, ((0, -len(past) % (_TICKS * _BACKGROUNDS)), (0, 0), (0, 0)))
        return in_chunks(means, padded, _TICKS * _BACKGROUNDS)[: len(past)].astype(np.float64)


def _refitted(
    equation: WrittenEquation,
    columns: Float[np.ndarray, "step term"],
    expected: Float[np.ndarray, " step"],
    recorded: Float[np.ndarray, " step"],
) -> tuple[WrittenEquation, float]:
    """Return the equation with its weights fitted to the recorded answers, and its R².

    A weight's prior is to change by about its own size, or terms that move together would trade
    large amounts that cancel. The constant is free.
    """
    varies = [at for at, term in enumerate(equation.terms) if term]
    parts = (columns * equation.weights)[:, varies]
    design = np.column_stack([parts - parts.mean(axis=0), np.ones(len(parts))])
    precision = np.diag([*[1.0] * len(varies), 0.0])
    fit = robust_fit(design, recorded - expected, equation.tolerance, precision=precision)
    changes, offset = fit.coefficients[:-1], fit.coefficients[-1]
    constant = np.delete(equation.weights, varies).sum() + offset - parts.mean(axis=0) @ changes
    refitted = equation._replace(
        terms=[*(equation.terms[at] for at in varies), ()],
        weights=np.r_[equation.weights[varies] * (1 + changes), constant],
        sizes=np.r_[equation.sizes[varies], 1],
        # No digits past what the fit can know.
        tolerance=fit.scale / np.sqrt(len(parts)),
    )
    return refitted, _explained(recorded - fit.residuals, recorded, np.ones(len(parts), bool))


def _without_glitches(series: Sequence[Series]) -> list[Series]:
    """Blank far outliers, since one sentinel such as -9999 would outweigh all other steps."""
    every = pd.DataFrame(np.concatenate([episode.values for episode in series]))
    lowest, highest = every.quantile([0.01, 0.99]).to_numpy()
    middle, reach = (lowest + highest) / 2, _GLITCH * (highest - lowest + 1)
    return [
        episode._replace(
            values=np.where(np.abs(episode.values - middle) > reach, np.nan, episode.values)
        )
        for episode in series
    ]


def _explained(fit: np.ndarray, answers: np.ndarray, rows: np.ndarray) -> float:
    return float(1 - np.var((answers - fit)[rows]) / (np.var(answers[rows]) + 1e-300))


def _enough(rows: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return rows if rows.sum() >= _FEWEST_STEPS else otherwise


@filter_jit
def _last_means(prior: AbstractPrior, scenario: Scenario, pasts: np.ndarray) -> Array:
    def last_mean(past: Array) -> Array:
        return unroll(prior, scenario.clamped(Clamps(past, jnp.ones(past.shape, bool)))).state.mean

    return jax.vmap(last_mean)(jnp.asarray(pasts))


class _AdditiveModel(NamedTuple):
    """An additive model takes errors as their mean plus a linear spline in each cause."""

    knots: Float[np.ndarray, "cause knot"]
    weights: Float[np.ndarray, "cause knot"]
    offsets: Float[np.ndarray, " cause"]
    left: Float[np.ndarray, " step"]

    @classmethod
    def of(cls, causes: Float[np.ndarray, "step cause"], errors: np.ndarray) -> Self:
        # The first knot is below all values, which makes a plain line.
        knots = np.quantile(causes, (0, *_KNOTS), axis=0).T
        basis = np.maximum(causes[..., None] - knots, 0)
        design = (basis - basis.mean(axis=0)).reshape(len(causes), -1)
        penalties = np.outer(causes.var(axis=0), (_LINE_PENALTY, *[_BEND_PENALTY] * len(_KNOTS)))
        gram = design.T @ design / len(design) + np.diag(penalties.ravel() + 1e-9)
        weights = np.linalg.solve(gram, design.T @ errors / len(design))
        left, weights = errors - errors.mean() - design @ weights, weights.reshape(knots.shape)
        return cls(knots, weights, errors.mean() - (basis.mean(axis=0) * weights).sum(axis=1), left)

    def of_cause(self, place: int, values: np.ndarray) -> np.ndarray:
        """Return one cause's term at these values, plus the mean error."""
        basis = np.maximum(values[:, None] - self.knots[place], 0)
        return self.offsets[place] + basis @ self.weights[place]
