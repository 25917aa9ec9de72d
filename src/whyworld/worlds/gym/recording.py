"""Episodes of a Gymnasium environment, in the array format."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import zip_longest

import gymnasium
import numpy as np
from jaxtyping import Float

from whyworld.core.errors import SettingError
from whyworld.data.limits import MAX_COLUMNS
from whyworld.data.spool import Spool, chunks
from whyworld.formats.arrays.format import padded
from whyworld.worlds.gym.camera import RENDER_MODE, headless, photograph
from whyworld.worlds.gym.columns import SpaceColumns, action_columns, state_columns
from whyworld.worlds.gym.environments import changed, make, seconds_per_step
from whyworld.worlds.gym.policy import play
from whyworld.worlds.gym.settings import Change, GymSettings, written

_MOST_VALUES = 500_000_000
_TRIAL_EPISODES = 3


@dataclass
class _Recorder:
    settings: GymSettings
    state: SpaceColumns | None
    action: SpaceColumns
    states: list[Float[np.ndarray, "time state"]] = field(default_factory=list)
    actions: list[Float[np.ndarray, "step action"]] = field(default_factory=list)

    def run(self, envs: Mapping[str, gymnasium.Env], seed: int) -> Iterator[np.ndarray]:
        """Record every episode. With images, give their frames, each episode padded with black."""
        settings, size = self.settings, self.settings.size
        filmed = settings.observation == "images"
        for name, change in settings.environments.items():
            env = envs[name]
            # By name, so that an environment's episodes do not depend on which others there are.
            seeds = np.random.SeedSequence([seed, zlib.crc32(name.encode())])
            for episode_seed in seeds.spawn(settings.episodes):
                states, actions = [], []
                for action, observation in play(
                    env, change, self.action, settings.hold, episode_seed
                ):
                    actions.append(action)
                    states.append(_finite(self.state.row(observation), name) if self.state else ())
                    if filmed:
                        yield photograph(env, size)
                self.states.append(np.array(states, np.float32))
                self.actions.append(np.array(actions[1:]))
                if filmed:
                    missing = settings.length - len(states)
                    yield from chunks(np.broadcast_to(np.uint8(0), (missing, size, size, 3)))

    def differ(self, original: gymnasium.Env, other: gymnasium.Env, change: Change) -> bool:
        """Whether the same starts and actions lead to other states, as far as a trial shows."""
        assert self.state is not None
        for seed in np.random.SeedSequence(0).spawn(_TRIAL_EPISODES):
            before = play(original, {}, self.action, self.settings.hold, seed)
            after = play(other, change, self.action, self.settings.hold, seed)
            for earlier, later in zip_longest(before, after):
                if (
                    not (earlier and later)
                    or (self.state.row(earlier[1]) != self.state.row(later[1])).any()
                ):
                    return True
        return False


def record(identifier: str, settings: GymSettings, seed: int) -> dict[str, np.ndarray]:
    """Return episodes under random actions in the array format, for each change of physics."""
    filmed, length, size = settings.observation == "images", settings.length, settings.size
    with headless(), ExitStack() as stack:
        original = stack.enter_context(make(identifier, length))
        recorder = _recorder(identifier, original, settings)
        rendering = {"render_mode": RENDER_MODE} if filmed else {}
        envs = {
            name: stack.enter_context(changed(identifier, original, change, length, **rendering))
            for name, change in settings.environments.items()
        }
        arrays = _clock(envs)
        frames = recorder.run(envs, seed)
        if filmed:
            shape = len(envs) * settings.episodes, length, size, size, 3
            film = Spool().append(frames, shape, "the simulation")
            arrays["observations"] = film[:, : max(map(len, recorder.states))]
        else:
            list(frames)
        if notes := list(_idle_changes(identifier, original, recorder)):
            arrays["notes"] = np.array(notes)
    if recorder.state is not None:
        arrays["true_variables" if filmed else "observations"] = padded(recorder.states)
        arrays["true_names" if filmed else "observation_names"] = np.array(recorder.state.names)
    lengths = np.array([len(states) for states in recorder.states])
    if (lengths != lengths[0]).any():
        arrays["length"] = lengths
    return arrays | {
        "actions": padded(recorder.actions),
        "action_names": np.array(recorder.action.names),
        "environment": np.repeat(list(envs), settings.episodes),
    }


def _recorder(identifier: str, env: gymnasium.Env, settings: GymSettings) -> _Recorder:
    state, action = state_columns(env, settings.discrete), action_columns(env, settings.discrete)
    unfit = f"do not flatten to a fixed number of columns, {MAX_COLUMNS:,} at most"
    if action is None:
        raise SettingError(f"The actions of {identifier} {unfit}. Wrap it so that they do.")
    if settings.observation == "images":
        if RENDER_MODE not in env.metadata.get("render_modes", ()):
            raise SettingError(f"{identifier} does not render images. Use observation=state.")
    elif state is None:
        raise SettingError(f"The observations of {identifier} {unfit}. Try observation=images.")
    width = len(action.names) + (len(state.names) if state else 0)
    if settings.most_frames * width > _MOST_VALUES:
        raise SettingError(f"That is over {_MOST_VALUES:,} values. Ask for fewer episodes.")
    return _Recorder(settings, state, action)


def _clock(envs: Mapping[str, gymnasium.Env]) -> dict[str, np.ndarray]:
    step, *others = {seconds_per_step(env) for env in envs.values()}
    if others:
        raise SettingError(
            "These changes give the environments different time steps, and a recording has one. "
            "Record each to a file of its own, with undisturbed=false."
        )
    if step is not None and step <= 0:
        raise SettingError(f"The time step would be {step:g} s. Choose a positive one.")
    return {} if step is None else {"step": np.array(step)}


def _finite(state: Float[np.ndarray, " state"], environment: str) -> Float[np.ndarray, " state"]:
    if not np.isfinite(state).all():
        raise SettingError(
            f"In the environment {environment}, the state is no longer finite. "
            "Choose other parameters, or a shorter length."
        )
    return state


def _idle_changes(identifier: str, original: gymnasium.Env, recorder: _Recorder) -> Iterator[str]:
    """No list of cached values covers every environment, so each parameter is tried alone."""
    if recorder.state is None:
        return
    settings = recorder.settings
    assignments = [pair for change in settings.environments.values() for pair in change.items()]
    for name, value in dict.fromkeys(assignments):
        change, idle = {name: value}, False
        # A value that works only together with another does matter.
        with suppress(SettingError), changed(identifier, original, change, settings.length) as env:
            idle = not recorder.differ(original, env, change)
        if idle:
            yield (
                f"{written(change)} alone made no difference to the state in {_TRIAL_EPISODES} "
                f"trial episodes. {identifier} may have that value already, use it only for "
                "drawing or at extremes, or keep a copy of it."
            )
