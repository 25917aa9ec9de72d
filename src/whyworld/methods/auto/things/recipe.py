"""Video of things that keep their state until an action touches them, as in a kitchen."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from whyworld.core.errors import SettingError
from whyworld.core.progress import bar, note
from whyworld.data.split import hold_out, subsample
from whyworld.data.windows import Series
from whyworld.methods.auto.things.autonomous import find_autonomous_things
from whyworld.methods.auto.things.components import FeatureTransitions, explained_steps
from whyworld.methods.auto.things.decoder import fit_layers
from whyworld.methods.auto.things.encoder import train_regressor
from whyworld.methods.auto.things.interactions import learn_interactions
from whyworld.methods.auto.things.locating import LocatedThings, place_things
from whyworld.methods.auto.things.parts import clearest_jumps
from whyworld.methods.auto.things.pose import pose_covariance
from whyworld.methods.auto.things.readouts import reduce_to_curves
from whyworld.methods.auto.things.screening import has_still_things
from whyworld.methods.auto.things.search import find_actuated_things
from whyworld.methods.auto.things.slow_features import SlowFeatures, slow_feature_analysis
from whyworld.methods.auto.things.transition_index import TransitionIndex
from whyworld.methods.biscuit.settings import InteractionSettings
from whyworld.methods.biscuit.shared import EFFORT, fit_other_environments, in_reference
from whyworld.methods.biscuit.structure import learn_structure
from whyworld.methods.images import with_image_codec
from whyworld.methods.stages import FitState, Task
from whyworld.models.codecs.codec import IdentityCodec
from whyworld.models.codecs.images.codec import some_frames
from whyworld.models.codecs.images.things.codec import ObjectStateCodec, StateRegressor
from whyworld.models.codecs.images.things.features import ColourFeatures
from whyworld.models.world_model import WorldModel
from whyworld.training.pairs import PairSplit, mapped

_MOST_FRAMES = 150_000
_STEPS_TO_TRY = 2000
_STEPS_TO_INSIST = 400
_STRETCH = 2000
_COLOUR_FRAMES = 3000
_DECODED_FRAMES = 30_000
# A thing may be only a few pixels wide.
_MORE_OCTAVES = 2
# A switch is exact, so without noise any cause would pay for itself by sharpening the forecast.
_BLUR = 0.05
# A cause may matter only at a touch, and touches are rare.
_PRICE_SHARE = 0.25
_NOISE_SHARE = 0.3
_FEWEST_STEPS = 150
_POSE_STEPS = 2000
_SEARCH_STEPS = 500
_CURVE_STEPS = 1000
_REGRESSOR_STEPS = 6000
_INTERACTION_STEPS = 4000
_STRUCTURE_STEPS = 1500


class FoundThings(NamedTuple):
    """The codec of a video's things, and their states in the frames that it was trained on."""

    codec: ObjectStateCodec
    states: list[Series]
    owners: Int[np.ndarray, " coordinate"]
    """The thing that each coordinate belongs to."""


def try_things(task: Task, settings: InteractionSettings) -> FoundThings | None:
    """Return the things in a video, or None, and quickly, for most videos of another kind."""
    if not task.video[0].actions.shape[1] or _steps(task) < _STEPS_TO_TRY:
        return None
    return _find_codec(task, settings, 2) if has_still_things(task.video, task.seed) else None


def insist_on_things(task: Task, settings: InteractionSettings) -> FoundThings:
    """Return the things in a video, or say why none can be found."""
    if not task.video[0].actions.shape[1]:
        fault = "Things are found by what actions touch, and there are no actions. Give them, or"
    elif _steps(task) < _STEPS_TO_INSIST:
        fault = f"Things cannot be found in under {_STEPS_TO_INSIST} steps. Record more, or"
    elif found := _find_codec(task, settings, 1):
        return found
    else:
        fault = "The things that actions touch are none, or over `latents`. Check the actions, or"
    raise SettingError(f"{fault} leave out lens=things.")


def _steps(task: Task) -> int:
    return sum(len(episode.values) - 1 for episode in task.video)


def _find_codec(task: Task, settings: InteractionSettings, fewest: int) -> FoundThings | None:
    """Return None if there are under `fewest` things, or more coordinates than are allowed."""
    episodes, seed = subsample(_in_stretches(task.video), _MOST_FRAMES), task.seed
    colours = ColourFeatures.of(some_frames(task.frames, _COLOUR_FRAMES, seed), seed)
    index, (features, series) = (
        TransitionIndex.of(episodes, seed),
        _slow_features(colours, episodes),
    )
    budget = partial(_budget, task, settings, index.steps)
    found = _find(index, colours, features, series, budget, settings.octaves, fewest, seed)
    if found is None or not _is_allowed(found[0], settings):
        return None
    placed, touched = found
    series, into = placed.beside(series, features)
    regressor = train_regressor(
        into,
        placed.readouts,
        index.pairs(series),
        touched,
        iterations=budget(_REGRESSOR_STEPS),
        seed=seed,
    )
    series, owners = _read(regressor, series), placed.owners
    frames, states = (
        some_frames([episode.values for episode in source], _DECODED_FRAMES, seed)
        for source in (episodes, series)
    )
    picture = fit_layers(frames, np.array(states), owners, seed)
    codec = ObjectStateCodec(frames[0].shape, colours, placed.locators, regressor, owners, *picture)
    return FoundThings(codec, series, owners)


def _in_stretches(episodes: Sequence[Series]) -> list[Series]:
    """Cut the episodes up, so that a long one can be thinned out and measured in parts."""
    return [
        Series(
            episode.values[at : at + _STRETCH],
            episode.actions[at : at + _STRETCH],
            episode.environment,
        )
        for episode in episodes
        for at in range(0, max(len(episode.values) - 1, 1), _STRETCH)
    ]


def _find(
    index: TransitionIndex,
    colours: ColourFeatures,
    features: SlowFeatures,
    series: list[Series],
    budget: Callable[[int], int],
    octaves: int,
    fewest: int,
    seed: int,
) -> tuple[LocatedThings, Bool[np.ndarray, " step"]] | None:
    """Return the things, and the steps in which an action moves any."""
    sample = index.sample(series)
    pose = pose_covariance(sample, budget(_POSE_STEPS), seed)
    steps = FeatureTransitions(
        sample.training, _NOISE_SHARE * features.noise, pose, features.picture
    )
    octaves, iterations = octaves + _MORE_OCTAVES, budget(_SEARCH_STEPS)
    things = find_actuated_things(steps, octaves=octaves, iterations=iterations, seed=seed)
    if len(things) < fewest:
        return None
    readouts = reduce_to_curves(things, steps, iterations=budget(_CURVE_STEPS), seed=seed)
    readouts += find_autonomous_things(
        things, readouts, steps, iterations=budget(_CURVE_STEPS), seed=seed
    )
    clearest, touched = clearest_jumps(things, steps), explained_steps(things, steps)
    states = sample.training.before
    del sample, steps, things
    return place_things(colours, index, states, readouts, clearest), touched


def _is_allowed(placed: LocatedThings, settings: InteractionSettings) -> bool:
    """Return whether the settings allow so many coordinates, and tell the user either way."""
    if (needed := len(placed.owners)) > (settings.latents or needed):
        note(f"The things in the picture need {needed} variables, which is over `latents`.")
        return False
    note(
        f"Things that keep their state until they are touched: {len(placed.readouts)}. "
        "Their states are the variables, and the model learns what each action touches."
    )
    return True


def _learn_graph(
    state: FitState[FoundThings], settings: InteractionSettings
) -> FitState[WorldModel]:
    """Learn which things each action touches, and then the reference's graph and mechanisms."""
    (codec, episodes, owners), seed = state.learned, state.task.seed
    training, held_out = hold_out(episodes, seed)
    task = replace(state.task, training=training, held_out=held_out)
    states, octaves = in_reference(task, IdentityCodec()), settings.octaves + _MORE_OCTAVES
    budget = partial(_budget, task, settings, states)
    steps = budget(_INTERACTION_STEPS)
    gates = learn_interactions(states, owners, octaves=octaves, steps=steps, seed=seed)
    random = np.random.default_rng(seed)
    prior = learn_structure(
        PairSplit(*(pairs.blurred(_BLUR, random) for pairs in states)),
        gates,
        octaves=octaves,
        price=_PRICE_SHARE * settings.edge_penalty,
        steps=budget(_STRUCTURE_STEPS),
        seed=seed,
        things=owners,
    )
    return FitState(task, WorldModel(IdentityCodec(), replace(prior, blur=_BLUR)), episodes, codec)


def _encode_video(
    state: FitState[WorldModel], settings: InteractionSettings
) -> FitState[WorldModel]:
    """Read the states in every frame, since the search may have seen only some."""
    assert state.image_codec is not None
    return with_image_codec(state, state.image_codec, "columns", standardise=False)


THINGS = _learn_graph, fit_other_environments, _encode_video
"""The stages that follow a successful search."""


def _budget(task: Task, settings: InteractionSettings, sample: PairSplit, usual: int) -> int:
    """Return the steps of a stage that usually takes `usual`. The main one is the regressor's."""
    share = EFFORT[task.effort] if settings.steps is None else settings.steps / _REGRESSOR_STEPS
    return max(sample.afforded(round(share * usual)), _FEWEST_STEPS)


def _slow_features(
    colours: ColourFeatures, episodes: list[Series]
) -> tuple[SlowFeatures, list[Series]]:
    measured = []
    with bar("Measuring frames", len(episodes)) as advance:
        for episode in episodes:
            measured.append(colours(episode.values).astype(np.float16))
            advance(1)
    features = slow_feature_analysis(measured, colours.projection.components.shape[1])
    return features, [episode._replace(values=features(measured.pop(0))) for episode in episodes]


def _read(regressor: StateRegressor, series: list[Series]) -> list[Series]:
    states = mapped(regressor.read, np.concatenate([episode.values for episode in series]))
    parts = np.split(states, np.cumsum([len(episode.values) for episode in series])[:-1])
    return [episode._replace(values=part) for episode, part in zip(series, parts, strict=True)]
