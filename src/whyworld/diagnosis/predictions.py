"""What the tests need from a fitted model: its one-step errors, and who reads whom."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from whyworld.data.clock import filled
from whyworld.data.long.stretches import PIECE_FRAMES
from whyworld.data.windows import Series
from whyworld.diagnosis.design import Wiring
from whyworld.diagnosis.signals import Signals
from whyworld.models.effects import effects, gains
from whyworld.models.feedback import as_controller_sees
from whyworld.models.inference import encode, one_step
from whyworld.models.world_model import WorldModel

# A recurrent prior has all but forgotten its start after so many.
_STEPS_TO_WARM_UP = 32


def warm_up(world: WorldModel, controller: WorldModel | None) -> int:
    """Return how many earlier frames it takes for an error to be as in an unbroken recording."""
    models = [model for model in (world, controller) if model is not None]
    return max(
        model.clock * max(model.one_step_prior.memory + 2, _STEPS_TO_WARM_UP) for model in models
    )


def signals_of(
    world: WorldModel, controller: WorldModel | None, series: Sequence[Series], environment: int
) -> Signals:
    """Run the plant and its controller over these episodes. An unknown action may be NaN."""
    encoded = encode(world, series)
    values = np.concatenate([np.hstack([episode.values, episode.actions]) for episode in encoded])
    errors = np.full((2, *values.shape), np.nan)
    variables = world.prior.latents
    errors[..., :variables] = _errors(world, series, environment)
    if controller is not None:
        errors[..., variables:] = _errors(
            controller, [*map(as_controller_sees, encoded)], environment
        )
    age = np.concatenate([np.arange(len(episode.values)) for episode in series])
    floors = values[:, :0]
    if known := [episode.floors for episode in series if episode.floors is not None]:
        floors = np.pad(np.concatenate(known), ((0, 0), (0, values.shape[1] - variables)))
    return Signals(values, errors[0], errors[1], age, floors)


def _errors(
    model: WorldModel, series: Sequence[Series], environment: int
) -> Float[np.ndarray, "2 time latent"]:
    """Return the errors and their expected sizes. Short pieces side by side run far quicker."""
    lead = warm_up(model, None)
    most = max(PIECE_FRAMES * model.clock - lead, lead)
    starts = [
        (episode, start) for episode in series for start in range(0, len(episode.values), most)
    ]
    pieces = []
    for episode, start in starts:
        piece = episode.cut(max(start - lead, 0), start + most)
        # The tests that read an unknown action are left out by their own features.
        pieces.append(piece._replace(actions=filled(piece.actions), environment=environment))
    steps = one_step(model, pieces, model.prior.scenario(environment))
    fresh = (
        np.array(step)[:, min(start, lead) :]
        for step, (_, start) in zip(steps, starts, strict=True)
    )
    return np.concatenate([*fresh], axis=1)


def wiring_of(
    world: WorldModel,
    controller: WorldModel | None,
    series: Sequence[Series],
    same_row: Bool[np.ndarray, "variable source"],
    twins: Bool[np.ndarray, "variable variable"],
    zeros: Float[np.ndarray, " source"],
) -> Wiring:
    """Read off who drives whom. A model with no graph may read everything."""
    variables, sources = same_row.shape
    parents, lags = np.zeros((sources, sources)), np.zeros((sources, sources), int)
    slopes, held = np.full((sources, sources), np.nan), {}
    edges, _, delays, *_ = world.prior.structure()
    parents[:variables] = 1 if edges is None else edges
    lags[:variables] = world.clock * (1 + (0 if delays is None else np.asarray(delays)))
    if edges is not None:
        slopes[:variables] = gains(world, series)
    if controller is not None and world.policy is not None:
        seen = [*map(as_controller_sees, encode(world, series))]
        edges, _, delays, *_ = controller.prior.structure()
        # A controller's sources begin with the actions, and it reads the variables of its own row.
        rule = (edges, 1 + np.asarray(delays), gains(controller, seen), effects(controller, seen))
        *rule, strengths = (np.roll(np.asarray(part), variables, axis=1) for part in rule)
        parents[variables:], lags[variables:], slopes[variables:] = rule
        lags[variables:, :variables] -= 1
        answers = np.abs(strengths[:, :variables]).argmax(axis=1).tolist()
        held = {variables + a: answers[a] for a in np.flatnonzero(world.policy.driven).tolist()}
    periods = world.prior.angles()
    periods = np.zeros(sources) if periods is None else periods[:sources]
    return Wiring(parents, lags, slopes, same_row, twins, held, periods, zeros, world.clock)
