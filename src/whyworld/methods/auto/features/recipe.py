"""From a cluttered video to the poses that its actions set, and the main changes of the rest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int
from sklearn.utils.extmath import randomized_svd

from whyworld.core.mapped_memory import release
from whyworld.core.progress import bar, note
from whyworld.data.windows import Series
from whyworld.models.codecs.images.backbone import Backbone
from whyworld.models.codecs.images.codec import AbstractImageCodec, Frames, pooled
from whyworld.models.codecs.images.features import DRAWN_SIDE, FeatureCodec, features_of, spectrum
from whyworld.models.codecs.images.joint import JointCodec
from whyworld.stats.regression import least_squares, ridge_path

# Neighbouring frames say much the same.
_SAMPLE, _AT_ONCE, _PAIRS = 1600, 32, 160
_COMPONENTS = 256
_FOLDS, _FEWEST_EPISODES = 20, 4
# Shares of the features' variance.
_RIDGES = (3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2)
# A pose that shows less of its action is mostly something else.
_SHOWN = 0.3
# Of the features' variance. The rest is spread thinly over hundreds of components.
_KEPT = 0.85
# A graph of more can be neither read nor found in a few thousand frames.
_MOST_VARIABLES = 32


class FoundFeatures(NamedTuple):
    """A codec, and the training video's values as they would be in episodes that it never saw."""

    codec: FeatureCodec
    codes: list[Float[np.ndarray, "_frame value"]]


class _Sample(NamedTuple):
    """A sample is some frames in order of time, each with the action that led to it."""

    video: Sequence[Series]
    steps: Int[np.ndarray, "frame 2"]
    """The episode and the time of each."""

    @classmethod
    def of(cls, video: Sequence[Series], most: int, seed: int) -> Self:
        ends = np.cumsum([len(episode.values) - 1 for episode in video])
        picks = np.sort(np.random.default_rng(seed).choice(ends[-1], min(most, ends[-1]), False))
        owners = np.searchsorted(ends, picks, side="right")
        return cls(video, np.column_stack([owners, 1 + picks - np.r_[0, ends][owners]]))

    @property
    def actions(self) -> Float[np.ndarray, "frame action"]:
        return np.nan_to_num([self.video[at].actions[time - 1] for at, time in self.steps])

    @property
    def folds(self) -> Int[np.ndarray, " frame"]:
        """Whole episodes where there are enough, and else blocks of time."""
        if len(self.video) >= _FEWEST_EPISODES:
            return self.steps[:, 0] % _FOLDS
        return np.arange(len(self.steps)) * _FOLDS // len(self.steps)

    def frames(self, some: slice, earlier: int = 0) -> Frames:
        steps = self.steps[some]
        frames = np.stack([self.video[at].values[time - earlier] for at, time in steps])
        for at in np.unique(steps[:, 0]):
            release(self.video[at].values)
        return frames

    def chunks(self) -> list[slice]:
        return [slice(first, first + _AT_ONCE) for first in range(0, len(self.steps), _AT_ONCE)]


class _Readout(NamedTuple):
    """A readout is the principal components of some features, and the actions regressed on them."""

    backbone: Backbone | None
    centre: Float[np.ndarray, " feature"]
    axes: Float[np.ndarray, "feature component"]
    components: Float[np.ndarray, "frame component"]
    weights: Float[np.ndarray, "fold+1 component+1 action"]
    """Without each fold in turn, and then with all. The intercept is last."""
    shown: Float[np.ndarray, " action"]
    """The R² in stretches that were left out."""

    @property
    def score(self) -> float:
        return float(np.sum(self.shown, where=self.shown > _SHOWN))


def uncalibrated_variables(codec: AbstractImageCodec | None, episodes: int) -> int:
    """Return how many of a codec's first values were never tried on an episode left out."""
    features = codec.image if isinstance(codec, JointCodec) else codec
    if codec is None or not isinstance(features, FeatureCodec) or episodes >= _FEWEST_EPISODES:
        return 0
    return len(codec.variables if isinstance(codec, JointCodec) else codec.names)


def find_features(
    video: Sequence[Series], backbone: Backbone | None, most: int | None, seed: int
) -> FoundFeatures:
    """Fit a codec on the backbone's features, or on pixels where those show the actions better."""
    sample, most = _Sample.of(video, _SAMPLE, seed), most or _MOST_VARIABLES
    readouts = [_readout(sample, each) for each in [backbone] * (backbone is not None) + [None]]
    readout = max(readouts, key=lambda each: each.score)
    best = np.argsort(-readout.shown)[:most]
    posed = np.sort(best[readout.shown[best] > _SHOWN])
    poses = readout.weights[..., posed]
    weights = _with_the_rest(readout.components, poses[-1, :-1], most)
    values = readout.components @ weights
    pixels = np.concatenate([pooled(sample.frames(some), DRAWN_SIDE) for some in sample.chunks()])
    design, shape = np.column_stack([np.ones(len(values)), values]), video[0].values.shape[1:]
    looks = np.linalg.pinv(design).astype(np.float32) @ pixels.reshape(len(values), -1)
    weights, fading = (readout.axes @ weights).astype(np.float32), np.zeros((*shape[:2], 1))
    codec = FeatureCodec(
        shape, len(posed), readout.backbone, readout.centre, weights, looks, fading
    )
    source = "pixels" if readout.backbone is None else "pretrained features"
    note(f"The variables are {len(codec.names)} linear functions of the {source}.")
    for name, action in zip(codec.names, posed, strict=False):
        shown = readout.shown[action]
        note(f"  {name} is what the picture shows of action {action + 1}: R² {shown:.2f}.")
    codec = replace(codec, lingering=_lingering(codec, _Sample.of(video, _PAIRS, seed)))
    return FoundFeatures(codec, _cross_fitted(codec, readout.axes, poses, video))


def _cross_fitted(
    codec: FeatureCodec,
    axes: Float[np.ndarray, "feature component"],
    poses: Float[np.ndarray, "fold+1 component+1 pose"],
    video: Sequence[Series],
) -> list[Float[np.ndarray, "_frame value"]]:
    """Read each episode's poses by the regression that left it out.

    Else they would follow their actions far more closely than later ones, which would seem changed.
    """
    codes = []
    with bar("Reading frames", len(video)) as advance:
        for at, episode in enumerate(video):
            own = poses[at % _FOLDS if len(video) >= _FEWEST_EPISODES else -1]
            weights = np.hstack(
                [axes @ own[:-1], codec.weights[:, codec.poses :]], dtype=np.float32
            )
            codes.append(replace(codec, weights=weights).encode_frames(episode.values))
            codes[-1][:, : codec.poses] += own[-1] - poses[-1, -1]
            advance(1)
    return codes


def _readout(sample: _Sample, backbone: Backbone | None) -> _Readout:
    parts = []
    with bar("Measuring frames", len(chunks := sample.chunks())) as advance:
        for some in chunks:
            parts.append(features_of(sample.frames(some), backbone))
            advance(1)
    features = np.concatenate(parts)
    features -= (centre := features.mean(axis=0))
    _, sizes, axes = randomized_svd(features, min(_COMPONENTS, *features.shape), random_state=0)
    # The variances of the components add up to 1.
    axes = axes.T * len(features) ** 0.5 / (np.linalg.norm(sizes) + 1e-9)
    components = (features @ axes).astype(float)
    return _Readout(backbone, centre, axes, components, *_ridge(components, sample))


def _ridge(
    inputs: Float[np.ndarray, "frame component"], sample: _Sample
) -> tuple[Float[np.ndarray, "fold+1 component+1 action"], Float[np.ndarray, " action"]]:
    """Return the actions' ridge regressions at the cross-validated penalty, and their R²."""
    actions, folds = sample.actions, sample.folds
    paths = np.zeros((_FOLDS + 1, len(_RIDGES), inputs.shape[1] + 1, actions.shape[1]))
    errors = np.zeros((len(_RIDGES), actions.shape[1]))
    for fold, path in enumerate(paths if actions.size else ()):
        left = folds == fold
        path[:] = ridge_path(inputs[~left], actions[~left], _RIDGES)
        errors += np.sum((inputs[left] @ path[:, :-1] + path[:, -1:] - actions[left]) ** 2, axis=1)
    shown = 1 - (errors + 1e-9) / (len(inputs) * actions.var(axis=0) + 1e-9)
    best = int(shown.clip(0).sum(axis=1).argmax())
    return paths[:, best], shown[best]


def _with_the_rest(
    components: Float[np.ndarray, "frame component"],
    poses: Float[np.ndarray, "component pose"],
    most: int,
) -> Float[np.ndarray, "component value"]:
    """Append the principal components of what the poses leave, scaled to unit variance."""
    rest = np.eye(len(poses))
    if poses.shape[1]:
        rest -= poses @ least_squares(components @ poses, components)
    _, sizes, axes = np.linalg.svd(components @ rest / len(components) ** 0.5, full_matrices=False)
    left = np.cumsum(sizes[::-1] ** 2)[::-1]
    count = min(np.count_nonzero(left > 1 - _KEPT), most - poses.shape[1])
    return np.hstack([poses, rest @ axes[:count].T / sizes[:count]])


def _lingering(codec: FeatureCodec, pairs: _Sample) -> Float[np.ndarray, "height width 1"]:
    """Regress each spatial frequency of the undrawn detail on that of the frame before."""
    products, squares = np.zeros((2, *codec.shape[:2], 1), np.float32)
    for some in pairs.chunks():
        both = np.stack([pairs.frames(some, 1), pairs.frames(some)])
        before, after = spectrum(
            both.astype(np.float32) - codec.decode(codec.encode_frames(both[0]))
        )
        products += np.sum(before * after, axis=(0, 3))[..., None]
        squares += np.sum(before**2, axis=(0, 3))[..., None]
    return ((products + 1) / (squares + 1)).clip(0, 1)
