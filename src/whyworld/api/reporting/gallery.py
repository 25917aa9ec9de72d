"""The plots of a report that show frames."""

from functools import partial

import numpy as np

from whyworld.analysis.outlook import Outlook
from whyworld.api.fitted import Fitted
from whyworld.api.frames import interactions, pictures
from whyworld.api.frames.conversion import frames_of, variables_of
from whyworld.api.reporting.study import Study
from whyworld.api.results.diagnosis import onset_frame
from whyworld.models.codecs.images.codec import owners_of, some_frames
from whyworld.report.frames import Sheet, draw_places, draw_sheet, draw_touches
from whyworld.report.page import Plot

_IN_A_ROW = 7
_MOST_VARIABLES = 12
_RESOLUTION = 64
_WIDEST_PLACE = 0.25


def frame_plots(study: Study) -> dict[str, Plot]:
    """Return the plots of frames and of interactions that this model allows, by name."""
    fitted, drawings = study.fitted, {}
    names, actions = fitted.manifest.names, fitted.manifest.data.actions
    frames = np.array(some_frames([episode.observations for episode in study.data.episodes], 64, 0))
    if fitted.image_codec is None:
        frames = frames[np.isfinite(frames).all(axis=1)]
    else:
        # Those that show the most.
        missing = np.isnan(variables_of(fitted, frames)).sum(axis=1)
        frames = frames[np.argsort(missing, kind="stable")[:_IN_A_ROW]]
        sheets = _sheets(study, frames)
        if study.outlook is not None:
            sheets["rollout"] = _rollout(study, study.outlook)
        drawings = {name: partial(draw_sheet, sheet) for name, sheet in sheets.items()}
        if places := _places(study):
            drawings["places"] = partial(draw_places, places)
    if fitted.has_interactions and len(actions) in (1, 2) and len(frames):
        chances = interactions.interaction_map(fitted, frames[0], _RESOLUTION).chances
        chances = chances if len(actions) == 2 else chances[:, None].repeat(_RESOLUTION, axis=1)
        firsts = np.unique(owners_of(fitted.image_codec, len(names)), return_index=True)[1]
        shown = [names[first] for first in firsts.tolist()]
        drawings["interactions"] = partial(draw_touches, shown, actions, chances[..., firsts])
    return {name: Plot(drawing, pictures=True) for name, drawing in drawings.items()}


def _sheets(study: Study, frames: np.ndarray) -> dict[str, Sheet]:
    fitted = study.fitted
    measured = fitted.manifest.data.measurements
    shown = [e["variable"] for e in study.diagnosis.mechanisms if e["variable"] not in measured]
    suspects = set(shown[:_MOST_VARIABLES])
    if fitted.image_codec is not None and (owners := fitted.image_codec.groups) is not None:
        # A thing of many coordinates must not crowd out the others.
        suspects.update(fitted.manifest.names[at] for at in np.unique(owners, return_index=True)[1])
    names = [name for name in fitted.manifest.names if name in suspects and name not in measured]
    redrawn = {"recorded": frames, "redrawn": frames_of(fitted, variables_of(fitted, frames))}
    moved = {name: pictures.traverse(fitted, frames[0], name, _IN_A_ROW) for name in names}
    levels = [
        f"{level:+.1f} sd" for level in np.linspace(-pictures.REACH, pictures.REACH, _IN_A_ROW)
    ]
    if fitted.image_codec is not None and fitted.image_codec.spans is not None:
        levels = ["lowest", *[""] * (_IN_A_ROW - 2), "highest"]
    groups = _together(fitted, names)
    firsts, seconds = (frames.take(np.arange(len(groups)) + n, 0, mode="wrap") for n in (0, 3))
    mixed = [
        interactions.mix(fitted, *triplet) for triplet in zip(firsts, seconds, groups, strict=True)
    ]
    triplets = {"first": firsts, "second": seconds, "mixed": np.array(mixed)}
    return {
        "reconstructions": Sheet(redrawn, [""] * len(frames)),
        "traversals": Sheet(moved, levels),
        "triplets": Sheet(triplets, [", ".join(group) for group in groups]),
    }


def _together(fitted: Fitted, names: list[str]) -> list[list[str]]:
    """Return groups of variables: an object's coordinates, or else pairs of neighbours."""
    if fitted.image_codec is None or (owners := fitted.image_codec.groups) is None:
        return [names[first : first + 2] for first in range(0, len(names), 2)]
    every = np.array(fitted.manifest.names)
    things = np.unique(owners[np.isin(every, names)])[:_IN_A_ROW]
    return [every[owners == thing].tolist() for thing in things]


def _rollout(study: Study, found: Outlook) -> Sheet:
    fitted, forecast = study.fitted, found.forecasts["model"]
    assert fitted.image_codec is not None
    ahead = np.unique(np.linspace(0, len(forecast) - 1, _IN_A_ROW).round().astype(int))
    frames = study.sample.episodes[found.episode].observations
    values, last = fitted.manifest.observation_scaling.restore(forecast[ahead]), found.frame - 1
    rows = {
        "recorded": frames[found.frame + ahead],
        "forecast": fitted.image_codec.decode_after(values, frames[[last]], ahead + 1),
    }
    return Sheet(rows, [f"{step + 1} ahead" for step in ahead])


def _places(study: Study) -> dict[str, tuple[np.ndarray, dict[str, float]]]:
    found = {}
    for entry in study.diagnosis.mechanisms[:_MOST_VARIABLES]:
        # A variable that shows all over the picture has no place to point at.
        if entry["place"] and entry["place"]["radius"] < _WIDEST_PLACE * max(
            study.data.schema.image or ()
        ):
            found[entry["variable"]] = onset_frame(study.data, entry), entry["place"]
    return found
