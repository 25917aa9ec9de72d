"""Bodies that look alike: which they are, where each keeps, and how it moves."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components

from whyworld.methods.auto.keypoints.appearance import Scene, pixel_noise
from whyworld.models.codecs.images.codec import Frames
from whyworld.models.codecs.images.keypoints.codec import KeypointCodec
from whyworld.models.codecs.images.keypoints.coordinates import Axis
from whyworld.models.codecs.images.keypoints.foreground import Pictures
from whyworld.models.codecs.images.keypoints.twins import Twins
from whyworld.models.trees import tree_map

# Of their support: what two bodies may lose by changing places, and still be alike.
_ALIKE = 0.05
_RUNS, _RUN_FRAMES = 6, 50
_ROUNDS = 5


def in_own_places(scene: Scene, pictures: Pictures) -> tuple[Scene, list[list[int]]]:
    """Return the scene with each look-alike kept to a region (k-means), and the groups of them."""
    skeleton, poses = scene.blobs.skeleton(), scene.blobs.poses.copy()
    lone = [root for root in skeleton.roots if len(skeleton.subtree(root)) == 1]
    painter, frames = scene.painter, np.arange(len(poses))
    fit, alike = painter.fit(pictures, frames, poses), np.zeros((len(scene.order),) * 2, bool)
    free, noise = skeleton.loosened(max(pictures.shape[2:])), pixel_noise(scene, pictures)
    for first, second in combinations(lone, 2):
        if not scene.blobs.is_like(first, scene.blobs.keypoints.colours[second]):
            continue
        swapped = poses.copy()
        swapped[:, [first, second]] = poses[:, [second, first]]
        # Two templates of one look need not have the same centre.
        swapped = painter.refine(pictures, frames, swapped, free, noise)
        lost = fit.gain - painter.compare(pictures, frames, swapped)[1]
        alike[first, second] = np.median(lost) < _ALIKE * np.median(fit.support[:, [first, second]])
    count, labels = connected_components(alike, directed=False)
    groups = [np.flatnonzero(labels == label).tolist() for label in range(count)]
    groups = [group for group in groups if len(group) > 1]
    for group in groups:
        homes = poses[0, group, :2]
        for _ in range(_ROUNDS):
            for pose in poses:
                costs = np.sum((homes[:, None] - pose[group, :2]) ** 2, axis=-1)
                pose[group] = pose[group][linear_sum_assignment(costs)[1]]
            homes = poses[:, group, :2].mean(axis=0)
    return scene._replace(blobs=scene.blobs._replace(poses=poses)), groups


def with_one_look(scene: Scene, groups: list[list[int]]) -> Scene:
    """Give each group its first member's template, so that a place is the same by either."""
    source = np.arange(len(scene.order))
    for group in groups:
        source[group] = group[0]
    keypoints = tree_map(lambda array: array[source], scene.blobs.keypoints)
    blobs = scene.blobs._replace(keypoints=keypoints, turns=scene.blobs.turns[source])
    return scene._replace(blobs=blobs, templates=tuple(scene.templates[at] for at in source))


def find_twins(
    codec: KeypointCodec, groups: list[list[int]], episodes: Sequence[Frames]
) -> tuple[Twins, ...]:
    """Return the groups that roam the plane, with how well their paths can be extrapolated."""
    parts, axes = codec.coordinates.chosen.T
    runs = [*codec.encode_each(frames[:_RUN_FRAMES] for frames in episodes[: _RUNS * bool(groups)])]
    found = []
    for group in groups:
        own = [np.flatnonzero(parts == part) for part in group]
        own = [columns for columns in own if axes[columns[:2]].tolist() == [Axis.X, Axis.Y]]
        if len(own) < 2 or len({*map(len, own)}) > 1:
            continue
        columns = np.array(own)
        places = np.concatenate(runs)[:, columns[:, :2]]
        homes = np.nanmean(places, axis=0)
        roaming = float(np.nanstd(places - homes)) + 1
        twins = Twins(columns, 1.0, homes, roaming)
        paths = (np.take_along_axis(run, twins.linked(run), 1)[:, columns[:, :2]] for run in runs)
        misses = np.abs(np.concatenate([np.diff(path, 2, axis=0) for path in paths]))
        # The upper tail counts, since a bounce must not swap them.
        surprise = np.nanquantile(misses, 0.9) if np.isfinite(misses).any() else roaming
        found.append(replace(twins, surprise=float(surprise) + 0.1))
    return tuple(found)
