"""Video of things that keep their state until an action touches them, as in a kitchen."""

import numpy as np

from whyworld.data.split import hold_out, subsample
from whyworld.data.windows import Series
from whyworld.methods.interactions import EFFORT, InteractionSettings, with_other_environments
from whyworld.methods.recipe import Footage, Sight, Task
from whyworld.models.codec import IdentityCodec
from whyworld.models.lens import some_frames
from whyworld.models.things.lens import Reader, Things
from whyworld.models.things.survey import Survey
from whyworld.models.world_model import WorldModel
from whyworld.spec.progress import bar, note
from whyworld.spec.scaling import Scaling
from whyworld.training.interactions.pairs import Sample, affine, mapped
from whyworld.training.interactions.structure import learn_structure
from whyworld.training.things.drafts import straightened
from whyworld.training.things.drifters import drifters
from whyworld.training.things.painting import paint
from whyworld.training.things.pieces import Steps, explained
from whyworld.training.things.pose import shown_by_actions
from whyworld.training.things.reading import teach_reader
from whyworld.training.things.search import moved_by_actions
from whyworld.training.things.slowness import Blends, slow_blends
from whyworld.training.things.touching import learn_touches

_MOST_FRAMES = 150_000
_SURVEYED = 3000
_PAINTED = 30_000
# A thing may be only a few pixels wide.
_MORE_OCTAVES = 2
_NOISE_SHARE = 0.3
_POSE_STEPS = 2000
_SEARCH_STEPS = 500
_CURVE_STEPS = 1000
_READER_STEPS = 6000
_TOUCH_STEPS = 4000
_STRUCTURE_STEPS = 1500


def see_things(footage: Footage, settings: InteractionSettings, fewest: int) -> Sight | None:
    """None if there are fewer than `fewest` things, or more coordinates than the settings allow."""
    episodes, seed = subsample(footage.episodes, _MOST_FRAMES), footage.seed
    survey = Survey.of(np.array(some_frames(footage.frames, _SURVEYED, seed)), seed)
    blends, series = _blended(survey, episodes)
    sample = Sample.of(*hold_out(series, seed))

    def budget(usual: int) -> int:
        share = EFFORT[footage.effort]
        if settings.steps is not None:
            share = settings.steps / _READER_STEPS
        return max(sample.afforded(round(share * usual)), 1)

    octaves = settings.octaves + _MORE_OCTAVES
    pose = shown_by_actions(sample, budget(_POSE_STEPS), seed)
    steps = Steps(sample.training, _NOISE_SHARE * blends.noise, pose)
    things = moved_by_actions(steps, octaves=octaves, effort=_SEARCH_STEPS, seed=seed)
    if len(things) < fewest:
        return None
    drafts = straightened(things, steps, effort=budget(_CURVE_STEPS), seed=seed)
    drafts += drifters(things, drafts, steps, effort=budget(_CURVE_STEPS), seed=seed)
    owners = np.repeat(np.arange(len(drafts)), [draft.weight.shape[1] for draft in drafts])
    if len(owners) > (settings.latents or len(owners)):
        return None
    note(
        f"Found {len(drafts)} thing{'s' * (len(drafts) > 1)} whose state lasts until it is touched. "
        "Their states are the variables, and the model learns what each action touches."
    )
    into = affine(blends.weight, -blends.centre @ blends.weight)
    reader = teach_reader(
        into, drafts, steps, explained(things, steps), effort=budget(_READER_STEPS), seed=seed
    )
    del sample, steps
    series = _read(reader, series)

    frames = some_frames([one.values for one in episodes], _PAINTED, seed)
    states = np.array(some_frames([one.values for one in series], _PAINTED, seed))
    lens = Things(frames[0].shape, survey, reader, owners, *paint(frames, states, owners, seed))

    training, held_out = hold_out(series, seed)
    usual = Sample.of(*([s for s in part if not s.environment] for part in (training, held_out)))
    prior = learn_structure(
        usual,
        learn_touches(usual, owners, octaves=octaves, steps=budget(_TOUCH_STEPS), seed=seed),
        octaves=octaves,
        price=settings.edge_penalty,
        steps=budget(_STRUCTURE_STEPS),
        seed=seed,
        things=owners,
    )
    scaling, effort = Scaling.none(len(owners)), footage.effort
    task = Task(training, held_out, footage.environments, scaling, "columns", effort, seed)
    model = with_other_environments(WorldModel(IdentityCodec(), prior), task, settings)
    return Sight(lens, "columns", model)


def _blended(survey: Survey, episodes: list[Series]) -> tuple[Blends, list[Series]]:
    measured = []
    with bar("Measuring frames", len(episodes)) as advance:
        for one in episodes:
            measured.append(survey(one.values).astype(np.float16))
            advance(1)
    blends = slow_blends(measured, survey.projection.components.shape[1])
    return blends, [one._replace(values=blends(measured.pop(0))) for one in episodes]


def _read(reader: Reader, series: list[Series]) -> list[Series]:
    states = mapped(reader.read, np.concatenate([one.values for one in series]))
    parts = np.split(states, np.cumsum([len(one.values) for one in series])[:-1])
    return [one._replace(values=part) for one, part in zip(series, parts, strict=True)]
