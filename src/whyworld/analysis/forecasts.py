"""Forecasts from a context of frames: plain, under an intervention, or counterfactual.

Everything is in standard units. Frames are turned into a scenario on the prior's clock, and the
rollout of that back into frames.
"""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from whyworld.data.clock import bridge_gaps, coarse_actions, coarsen, moving_mean, refine
from whyworld.data.windows import Series
from whyworld.models.batching import RolloutArrays, unroll_batch
from whyworld.models.scenario import Clamps, Cuts, Noise, Scenario
from whyworld.models.world_model import WorldModel

# In steps. A recurrent prior has long forgotten earlier ones.
_LONGEST_CONTEXT = 256


class Forecast(NamedTuple):
    """A forecast is the frames after a context, with all the actions that led to them."""

    frames: Float[np.ndarray, "batch horizon observation"]
    actions: Float[np.ndarray, "batch context+horizon action"]


class Intervention(NamedTuple):
    """An intervention sets values and cuts edges, from the end of the context on."""

    values: Float[np.ndarray, "horizon source"]
    """What each variable and action is set to. NaN where it is left alone."""
    cut: Bool[np.ndarray, "source source"]
    """Indexed [effect, cause]. The effect goes on seeing the cause as the context left it."""

    @classmethod
    def none(cls, horizon: int, sources: int) -> Self:
        """Return the intervention that leaves everything alone."""
        return cls(np.full((horizon, sources), np.nan), np.zeros((sources, sources), bool))


def forecast(
    model: WorldModel,
    scenario: Scenario,
    context: Float[np.ndarray, "batch context observation"],
    actions: Float[np.ndarray, "batch context+horizon action"],
    intervention: Intervention | None = None,
    dates: Float[np.ndarray, " batch"] | None = None,
) -> Forecast:
    """Return the frames after the context, in the scenario's environments.

    From its first NaN on, an action is the policy's to choose. `dates` are those of the first
    frames. Without them, a calendar adds its average.
    """
    problem = _Problem.of(model, context, actions, intervention)
    codes, chosen = problem.by_frame(
        problem.unrolled(scenario, problem.clamps, problem.pushes(dates)).path
    )
    return Forecast(model.codec.decode_frames(problem.as_set(codes)), problem.completed(chosen))


def counterfactual(
    model: WorldModel,
    scenario: Scenario,
    context: Float[np.ndarray, "batch context observation"],
    actions: Float[np.ndarray, "batch context+horizon action"],
    intervention: Intervention | None,
    factual: Forecast,
    factual_scenario: Scenario,
    dates: Float[np.ndarray, " batch"] | None = None,
) -> Forecast:
    """Return what would have happened in place of `factual`, by Pearl's three steps.

    What each mechanism got wrong in the recording is its noise (abduction). The intervention is
    made (action), and the mechanisms run again with that noise added (prediction).
    """
    problem, codec = _Problem.of(model, context, actions, intervention), model.codec
    recorded = codec.encode_frames(factual.frames)
    facts = _Problem.of(model, context, factual.actions, None).clamps
    ahead = np.s_[:, problem.past :, : model.prior.latents]
    _clamp(facts, ahead, np.array([_recorded_steps(codes, model.clock) for codes in recorded]))
    # One compiled program runs both, so that what the intervention does not reach cancels exactly.
    silence = problem.pushes(dates) or Noise(*np.zeros((2, *facts.values.shape)))
    actual, expected, _ = problem.unrolled(factual_scenario, facts, silence, cutting=False)
    path = problem.unrolled(scenario, problem.clamps, Noise(actual, expected)).path

    # The recording gives the detail that a step or a code leaves out.
    shift, correction = problem.by_frame(path - actual)
    recorded = np.where(np.isnan(recorded), problem.by_frame(actual)[0], recorded)
    before, after = map(codec.decode_frames, (recorded, problem.as_set(recorded + shift)))
    frames = np.where(np.isnan(factual.frames), before, factual.frames) + (after - before)
    return Forecast(frames, problem.completed(factual.actions + correction))


class _Problem(NamedTuple):
    """A forecasting problem, by frame and as clamps on the prior's clock."""

    model: WorldModel
    intervention: Intervention
    actions: Float[np.ndarray, "batch context+horizon action"]
    clamps: Clamps
    past: int
    """How many of the steps are the context."""

    @classmethod
    def of(
        cls,
        model: WorldModel,
        context: Float[np.ndarray, "batch context observation"],
        actions: Float[np.ndarray, "batch context+horizon action"],
        intervention: Intervention | None,
    ) -> Self:
        given, latents = context.shape[1], model.prior.latents
        horizon, sources = actions.shape[1] - given, latents + actions.shape[2]
        intervention = intervention or Intervention.none(horizon, sources)
        actions, commands = actions.copy(), intervention.values[:, latents:]
        np.copyto(actions[:, given:], commands, where=~np.isnan(commands))
        clamps, past = _as_clamps(model, context, actions)
        _clamp(clamps, np.s_[:, past:], _step_means(intervention.values, model.clock))
        return cls(model, intervention, actions, clamps, past)

    def pushes(self, dates: Float[np.ndarray, " batch"] | None) -> Noise | None:
        """Return what the calendar adds to each step, if the prior has one."""
        if dates is None or (calendar := self.model.prior.structure().calendar) is None:
            return None
        clock, noise = self.model.clock, np.zeros(self.clamps.values.shape)
        given = self.actions.shape[1] - len(self.intervention.values)
        firsts = given + clock * (np.arange(len(noise[0])) - self.past)
        noise[..., : self.model.prior.latents] = np.nan_to_num(
            calendar.pushes(dates[:, None] + firsts)
        )
        return Noise(noise, 0 * noise)

    def unrolled(
        self, scenario: Scenario, clamps: Clamps, noise: Noise | None, *, cutting: bool = True
    ) -> RolloutArrays:
        """Unroll these clamps with the problem's cuts and, if it leaves actions free, policy."""
        model, cuts = self.model, None
        if self.intervention.cut.any():
            active = np.zeros_like(clamps.held)
            active[:, self.past :] = cutting
            cuts = Cuts.of(self.intervention.cut, active)
        if model.policy is None or not np.isnan(self.actions).any():
            return unroll_batch(model.prior, Scenario(scenario.environments, clamps, cuts, noise))
        scenario = scenario._replace(clamps=clamps, cuts=cuts, noise=noise)
        return unroll_batch(model.prior, scenario, model.policy.prior)

    def by_frame(
        self, path: Float[np.ndarray, "batch step source"]
    ) -> tuple[Float[np.ndarray, "batch horizon latent"], Float[np.ndarray, "batch frame action"]]:
        """Return a path's variables after the context, and its actions from the start."""
        clock, horizon = self.model.clock, len(self.intervention.values)
        variables, actions = np.split(path.astype(np.float64), [self.model.prior.latents], axis=-1)
        frames = self.past * clock + np.arange(horizon - self.actions.shape[1], horizon)
        # A step's action is centred on the last of its frames.
        nearest = (frames - (clock - 1) // 2) // clock
        codes = refine(variables, clock)[:, self.past * clock :][:, :horizon]
        return codes, actions.take(nearest, 1, mode="clip")

    def as_set(
        self, codes: Float[np.ndarray, "batch horizon latent"]
    ) -> Float[np.ndarray, "batch horizon latent"]:
        """Return the variables, exactly as the intervention has them wherever it sets them."""
        values = self.intervention.values[:, : codes.shape[-1]]
        return np.where(np.isnan(values), codes, values)

    def completed(
        self, chosen: Float[np.ndarray, "batch frame action"]
    ) -> Float[np.ndarray, "batch frame action"]:
        """Return the given actions, with the chosen ones wherever none was given."""
        return np.where(np.isnan(self.actions), chosen, self.actions)


def _as_clamps(
    model: WorldModel,
    context: Float[np.ndarray, "batch context observation"],
    actions: Float[np.ndarray, "batch context+horizon action"],
) -> tuple[Clamps, int]:
    """Return a context and actions on the prior's clock, and how many steps the context is."""
    clock, given = model.clock, context.shape[1]
    horizon = actions.shape[1] - given
    # A gap before the last reading is bridged. After it, the model's own belief is better.
    known = np.flip(np.logical_or.accumulate(np.flip(np.isfinite(context), 1), axis=1), 1)
    codes = model.codec.encode_frames(np.nan_to_num(np.stack([*map(bridge_gaps, context)])))
    known = np.broadcast_to(model.codec.determined(known), codes.shape)

    past = max(min(given // clock, _LONGEST_CONTEXT), model.prior.memory)
    future = -(-horizon // clock)
    extra = max(past * clock - given, 0)
    before = ((0, 0), (extra, 0), (0, 0))
    # A short context is continued backwards along its own trend.
    codes = np.pad(codes, before, mode="reflect", reflect_type="odd")[:, -past * clock :]
    known = np.pad(known, before, constant_values=True)[:, -past * clock :]
    drives = np.pad(actions, ((0, 0), (extra, future * clock - horizon), (0, 0)), mode="edge")
    drives = coarse_actions(drives[:, -(past + future) * clock :], clock)[:, ::clock]

    after = ((0, 0), (0, future), (0, 0))
    latents = np.pad(moving_mean(codes, clock)[:, ::clock], after)
    observed = np.pad(known[:, clock - 1 :: clock], after)
    values = np.concatenate([latents, np.nan_to_num(drives)], axis=-1)
    return Clamps(values, np.concatenate([observed, ~np.isnan(drives)], axis=-1)), past


def _clamp(clamps: Clamps, where: tuple[slice, ...], values: np.ndarray) -> None:
    """Add these values to the clamps, wherever they are not NaN and nothing is held yet."""
    fresh = ~clamps.held[where] & ~np.isnan(values)
    np.copyto(clamps.values[where], values, where=fresh)
    clamps.held[where] |= fresh


def _whole_steps(frames: Float[np.ndarray, "time value"], clock: int) -> np.ndarray:
    return np.pad(frames, ((0, -len(frames) % clock), (0, 0)), constant_values=np.nan)


def _recorded_steps(frames: Float[np.ndarray, "time latent"], clock: int) -> np.ndarray:
    frames = _whole_steps(frames, clock)
    return coarsen(Series(frames, frames[:, :0], 0), clock).values[::clock]


def _step_means(values: Float[np.ndarray, "time source"], clock: int) -> np.ndarray:
    """Return the mean of what is set in each step, or NaN where none of its frames is."""
    blocks = _whole_steps(values, clock).reshape(-1, clock, values.shape[1])
    counts = np.isfinite(blocks).sum(axis=1)
    return np.where(counts, np.nansum(blocks, axis=1) / np.maximum(counts, 1), np.nan)
