"""Properties from Mechanisms (Ahuja et al., 2022): the transition is given, the encoder learned."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field, field_validator, model_validator

from whyworld.core.errors import DataError, SettingError
from whyworld.core.progress import warn
from whyworld.core.scaling import Scaling
from whyworld.methods.baselines.known_transition import (
    KnownTransition,
    KnownTransitionPrior,
    TransitionFunction,
    distil,
    fit_linear_encoder,
)
from whyworld.methods.biscuit.flows import (
    FLOW_STEPS,
    Compression,
    FlowSettings,
    fit_autoencoder,
    new_flow,
    train_flow,
    usual_compression,
)
from whyworld.methods.biscuit.objectives import FlowModel
from whyworld.methods.biscuit.shared import (
    adapt,
    budget,
    fit_other_environments,
    in_reference,
)
from whyworld.methods.recipe import Recipe
from whyworld.methods.stages import FitState, Task, if_latent
from whyworld.models.codecs.codec import AbstractCodec, IdentityCodec
from whyworld.models.world_model import WorldModel
from whyworld.training.pairs import mapped

_MOST_VARIABLES = 32
_COPYING_STEPS = 2000
_MOST_STRAY = 0.5
_ROWS = 20_000

_Matrix = tuple[tuple[float, ...], ...]


class MechanismSettings(FlowSettings):
    """These settings give the transition, as matrices or as a function."""

    codec: Compression | None = Field(
        default=None, description="none: the observations are codes already; else by the data"
    )
    A: _Matrix | None = Field(default=None, description="next = A state + B action + offset")
    B: _Matrix | None = Field(default=None, description="a row per variable, a column per action")
    offset: tuple[float, ...] | None = Field(default=None, description="0 if left out")
    transition: Callable[..., Any] | None = Field(
        default=None, exclude=True, description="in their place, a JAX function of (state, action)"
    )

    @field_validator("A", "B", "offset", mode="before")
    @classmethod
    def _as_lists(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value.tolist() if hasattr(value, "tolist") else value
        try:
            return json.loads(value)
        except ValueError:
            raise ValueError(
                "Write a matrix like [[1,0.1],[0,1]], and an offset like [0,2]"
            ) from None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.transition is not None and (self.A, self.B, self.offset) != (None,) * 3:
            raise ValueError("Give either a transition, or A, B and offset")
        if self.A is None:
            return self
        size = len(self.A)
        if not size or any(len(row) != size for row in self.A):
            raise ValueError("A must be square, with a row and a column per variable")
        if self.B is not None and (len(self.B) != size or len(set(map(len, self.B))) > 1):
            raise ValueError(f"B must have {size} rows like A, each with a number per action")
        if self.offset is not None and len(self.offset) != size:
            raise ValueError(f"offset must have {size} numbers, one for each row of A")
        return self


class _Known(NamedTuple):
    transition: KnownTransition
    size: int
    codec: AbstractCodec
    """To the transition's variables, in standard units."""


def _read_transition(state: FitState[None], settings: MechanismSettings) -> FitState[_Known]:
    """Check the user's transition against the data."""
    task = state.task
    assert task.action_scaling is not None
    function, size = _transition(task, settings)
    transition = KnownTransition(function, task.scaling, task.action_scaling)
    return state.then(_Known(transition, size, IdentityCodec()))


def _train_encoder(state: FitState[_Known], settings: MechanismSettings) -> FitState[_Known]:
    """Train the flow under which the reference obeys the transition."""
    task, (transition, size, _) = state.task, state.learned
    settings = settings.model_copy(update={"latents": size})
    training, held_out = (
        [episode for episode in part if not episode.environment]
        for part in (task.training, task.held_out)
    )
    task = replace(task, training=training, held_out=held_out)
    _check_identifiable(task, settings)
    codes = fit_autoencoder(task, settings, 0, settings.codec or usual_compression(task, size))
    assert codes.autoencoder is not None
    if (rank := codes.autoencoder.to_components.bias.size) < size:
        raise DataError(
            f"The mechanism has {size} variables, but the observations vary in only {rank} "
            "directions. A frame must show the whole state, so record more columns."
        )
    pairs = codes.pairs.training
    line, units = fit_linear_encoder(transition.transition, transition.action_units, pairs)
    prior = KnownTransitionPrior(replace(transition, units=units), jnp.zeros(size))
    model = FlowModel(new_flow(task, settings, size).after(line), prior)
    found = train_flow(task, settings, model, codes)
    units = Scaling.of(units.restore(mapped(found.model.variables, pairs.after[:_ROWS])))
    return state.then(_Known(replace(transition, units=units), size, found.codec()))


def _distil_transition(
    state: FitState[_Known], settings: MechanismSettings
) -> FitState[WorldModel]:
    """Copy the transition into a network, since a saved model can hold no code."""
    task, (transition, _, codec) = state.task, state.learned
    variables = in_reference(task, codec)
    steps = 0 if settings.A else budget(task, settings, variables, _COPYING_STEPS, FLOW_STEPS)
    prior, error = distil(transition, variables, width=settings.hidden, steps=steps, seed=task.seed)
    if error > _MOST_STRAY:
        warn(
            f"The saved copy of the transition strays from it by {error:.2g} times the noise of "
            "a step. Raise the setting hidden, or --effort."
        )
    units = np.array([transition.units.centre, transition.units.spread])
    return state.then(WorldModel(codec, prior, units=units if task.variables == "latent" else None))


def _transition(task: Task, settings: MechanismSettings) -> tuple[TransitionFunction, int]:
    """Return the user's transition, in the user's units, and how many variables it has."""
    columns, actions = len(task.scaling.centre), task.training[0].actions.shape[1]
    named = task.variables == "columns"
    if settings.A is None and settings.transition is None:
        raise SettingError(
            "This method needs the mechanism. Give next = A state + B action + offset, as in "
            "--set A=[[1,0.1],[0,1]] --set B=[[0],[0.1]], or from Python the setting transition."
        )
    size = len(settings.A) if settings.A else columns if named else settings.latents
    if size is None:
        raise SettingError("Say how many variables the transition has, with the setting latents.")
    if named and size != columns:
        raise DataError(
            f"The mechanism has {size} variables, and the data {columns} columns. "
            "Choose its variables with --observations, or add --variables latent."
        )
    if not named and size != (settings.latents or size):
        raise SettingError(f"A has {size} rows, but latents={settings.latents}. Leave latents out.")
    if not named and size > _MOST_VARIABLES:
        raise SettingError(
            f"A mechanism of {size} latent variables is over the limit of {_MOST_VARIABLES}. "
            "Give a smaller one."
        )
    if settings.transition is not None:
        return _checked(settings.transition, size, actions), size
    a, b = jnp.array(settings.A), jnp.array(settings.B or [[]] * size)
    if b.shape[1] != actions:
        raise DataError(
            f"B must have a column per action. It has {b.shape[1]}, and the data has {actions}. "
            "Mend B, or choose the actions with --actions."
        )
    offset = jnp.array(settings.offset or [0.0] * size)
    return lambda state, action: a @ state + b @ action + offset, size


def _checked(function: Callable[..., Any], size: int, actions: int) -> TransitionFunction:
    def transition(state: jax.Array, action: jax.Array) -> jax.Array:
        return jnp.asarray(function(state, action), jnp.float32)

    try:
        shape = jax.eval_shape(transition, jnp.zeros(size), jnp.zeros(actions)).shape
    except Exception as error:
        reason = f"{type(error).__name__}: {error}".splitlines()[0].rstrip(".")
        raise SettingError(
            f"The transition failed on a state of {size} numbers and an action of {actions} "
            f"({reason}). Write it with jax.numpy, as a function of one state and one action."
        ) from error
    if shape != (size,):
        raise SettingError(
            f"The transition must return the next state, of shape ({size},), not {shape}."
        )
    return transition


def _check_identifiable(task: Task, settings: MechanismSettings) -> None:
    """Check that the actions identify the variables.

    What stays open is any map that commutes with the transition at every action.
    """
    actions = np.concatenate([episode.actions for episode in task.training])
    if not np.ptp(actions, axis=0).any():
        raise DataError(
            "Without actions that vary, a mechanism cannot pin latent variables down, and the "
            "data has none. Name the actions with --actions, or put `actions` in the arrays."
        )
    if settings.A and settings.B:
        a, b = np.array(settings.A), np.array(settings.B) * np.ptp(actions, axis=0).astype(bool)
        reach = np.hstack([np.linalg.matrix_power(a, power) @ b for power in range(len(a))])
        reach /= np.linalg.norm(reach, axis=1, keepdims=True) + 1e-300
        if (rank := np.linalg.matrix_rank(reach)) < len(a):
            warn(
                f"Through A and B, the actions reach only {rank} of {len(a)} directions of the "
                "state. The rest may be scaled or mixed wrongly."
            )


KNOWN_MECHANISM = Recipe(
    MechanismSettings,
    (_read_transition, if_latent(_train_encoder), _distil_transition, fit_other_environments),
    adapt,
)
