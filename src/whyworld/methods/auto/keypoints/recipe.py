"""From a video to the codec of its moving bodies."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from whyworld.methods.auto.keypoints.appearance import Scene, pixel_noise, polish
from whyworld.methods.auto.keypoints.background import find_backdrop
from whyworld.methods.auto.keypoints.blobs import Blobs
from whyworld.methods.auto.keypoints.growth import Grower
from whyworld.methods.auto.keypoints.lookalikes import find_twins, in_own_places, with_one_look
from whyworld.methods.auto.keypoints.variables import choose_coordinates, without_idle_turns
from whyworld.models.codecs.images.codec import Frames, some_frames, some_runs
from whyworld.models.codecs.images.keypoints.codec import KeypointCodec
from whyworld.models.codecs.images.keypoints.foreground import Pictures, as_pictures
from whyworld.models.codecs.images.keypoints.skeleton import centres
from whyworld.models.codecs.images.keypoints.tracker import Tracker, Usual

# Enough for some 70 views of each texel.
_SAMPLE = 300
_SAMPLE_CELLS, _FEWEST = 30_000_000, 50
_EXAMPLES = 64
_MOST_SWEEPS = 8
# In pixels. Hinges are as tight as the poses show them to be.
_SLACK = 0.02
_ROUNDS = 2
_RUNS, _RUN_FRAMES = 8, 16
# A template also places a body that is partly hidden, so a tie goes to it.
_SMOOTHER = 1.2


def find_bodies(episodes: Sequence[Frames], seed: int) -> KeypointCodec | None:
    """Return the codec of the bodies that move before a still background, if there are any."""
    most = min(_SAMPLE, max(_SAMPLE_CELLS // episodes[0][0].size, _FEWEST))
    frames = np.stack(some_frames(episodes, most, seed))
    if (backdrop := find_backdrop(frames)) is None:
        return None
    pictures = as_pictures(frames, backdrop.block)
    if (scene := Grower(backdrop, pictures, seed).grow().scene) is None:
        return None
    scene, twins = in_own_places(without_idle_turns(scene, pictures), pictures)
    if twins:
        scene = with_one_look(polish(with_one_look(scene, twins), pictures, 1, 4), twins)
    tracker = _tracker(scene, pictures)
    for _ in range(_ROUNDS):
        poses = tracker.read(pictures).poses
        whole = np.isfinite(poses).all(axis=(1, 2))
        if whole.sum() < _FEWEST:
            break
        read = scene._replace(blobs=scene.blobs._replace(poses=poses[whole]))
        scene = polish(read, few := np.ascontiguousarray(pictures[:, whole]), 3, 4, _SLACK)
        tracker = _tracker(with_one_look(scene, twins), few)
    tracker = _with_supple_parts(tracker, scene.blobs, episodes, seed)
    poses = tracker.read(pictures).poses
    if (coordinates := choose_coordinates(tracker, poses)) is None:
        return None
    codec = KeypointCodec(tracker, coordinates, ())
    return replace(codec, twins=find_twins(codec, twins, episodes))


def _tracker(scene: Scene, pictures: Pictures) -> Tracker:
    """Return the scene's tracker, which knows what is usual in these pictures."""
    backdrop, blobs, templates, order = scene
    fit = scene.painter.fit(pictures, np.arange(pictures.shape[1]), blobs.poses)
    contrast = backdrop.contrast(pictures)
    energy = np.sum(contrast, axis=(1, 2), where=contrast > backdrop.threshold**2)
    support = np.median(fit.support, axis=0).clip(1)
    low, middle, high = np.quantile(energy - fit.gain, [0.25, 0.5, 0.75])
    usual = Usual(
        pixel_noise(scene, pictures),
        # Tukey's far fence, and no less than a misplaced sliver of the faintest part.
        float(max(high + 3 * (high - low), middle + 0.05 * support.min())),
        support,
        # Room for a noisier camera, and for a body that bends more than it did.
        4 * np.quantile(fit.misfit, 0.75, axis=0) + 0.1 * support,
    )
    skeleton, examples = blobs.skeleton(_SLACK), blobs.poses[:_EXAMPLES]
    tracker = Tracker(backdrop, blobs.keypoints, skeleton, templates, order, examples, 0, usual)
    return replace(tracker, sweeps=_sweeps(tracker, pictures))


def _with_supple_parts(
    tracker: Tracker, blobs: Blobs, episodes: Sequence[Frames], seed: int
) -> Tracker:
    """Place each lone body by its centroid, if the next place is then clearly easier to predict."""
    skeleton = tracker.skeleton
    lone = [root for root in skeleton.roots if len(skeleton.subtree(root)) == 1]
    # A centroid would be drawn to any other part of its colour.
    colours = blobs.keypoints.colours
    lone = [part for part in lone if sum(blobs.is_like(part, each) for each in colours) <= 1]
    lone = [part for part in lone if not skeleton.hinged[part]]
    runs = [run for run in some_runs(episodes, _RUNS, _RUN_FRAMES, seed) if len(run) > 3]
    if not lone or not runs:
        return tracker
    trial, errors = replace(tracker, supple=tuple(lone)), []
    for pictures in (as_pictures(run, tracker.backdrop.block) for run in runs):
        rigid = tracker.read(pictures)
        places = centres(np.array([rigid.poses, trial.centred(rigid, pictures).poses]))
        errors.append(np.abs(np.diff(places, 3, axis=1)))
    by_template, by_centroid = np.nansum(np.concatenate(errors, axis=1), axis=1)
    supple = (part for part in lone if _SMOOTHER * by_centroid[part] < by_template[part])
    return replace(tracker, supple=tuple(supple))


def _sweeps(tracker: Tracker, pictures: Pictures) -> int:
    """Return after how many sweeps the search is within a nat of its best, in 49 frames of 50."""
    search, random = tracker.search(pictures), np.random.default_rng(0)
    scores = [(start := search.start(random)).score]
    for found in islice(search.sweeps(start, random), _MOST_SWEEPS):
        scores.append(found.score)
        if len(scores) > 2 and np.mean(scores[-1] > scores[-3] + 1) < 0.02:
            return len(scores) - 3
    return _MOST_SWEEPS
