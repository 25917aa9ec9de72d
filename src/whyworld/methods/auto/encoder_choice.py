"""Comparing image encoders by how well their values forecast held-out frames."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from jaxtyping import Float

from whyworld.core.kinds import shortest
from whyworld.core.scaling import Scaling
from whyworld.data.split import hold_out
from whyworld.data.windows import Series
from whyworld.models.codecs.images.codec import AbstractImageCodec, Frames
from whyworld.models.codecs.images.projection import PCACodec

_FITTED_RUNS, _SCORED_RUNS, _RUN_FRAMES = 30, 10, 25
_SCORED = 200
# Per row, on standardised inputs. It keeps a regression on few rows well posed.
_RIDGE = 1e-3


class ForecastTrial:
    """A trial fits a linear forecast on short runs of frames, and scores it on held-out ones."""

    def __init__(self, video: Sequence[Series], seed: int) -> None:
        training, held_out = hold_out(video, seed)
        self._training, self._seed = [episode.values for episode in training], seed
        self.fitted = _runs(training, _FITTED_RUNS, seed)
        self.scored = _runs(held_out, _SCORED_RUNS, seed) or self.fitted[:_SCORED_RUNS]

    @cached_property
    def components(self) -> PCACodec:
        """The principal components of the frames that are not held out."""
        return PCACodec.of(self._training, self._seed)

    def share_unseen(self) -> float:
        """Return the share of held-out frames that the components miss, and that is no noise.

        Noise does not last, so it is left out of the product of two neighbouring frames' errors.
        """
        codec, missed, whole = self.components, 0.0, 1e-9
        for run in self.scored:
            pixels = codec.centred(run.values)
            errors = pixels - pixels @ codec.components @ codec.components.T
            missed, whole = (
                missed + np.vdot(errors[1:], errors[:-1]),
                whole + np.sum(pixels[1:] ** 2),
            )
        return float(missed / whole)

    def share_left(self, codec: AbstractImageCodec, blank: Frames) -> float:
        """Return the codec's `error` over that of `blank`, which it draws when it knows nothing."""
        errors = [float(np.mean((np.float32(run.values[1:]) - blank) ** 2)) for run in self.scored]
        return self.error(codec) / (float(np.mean(errors)) + 1e-9)

    def error(self, codec: AbstractImageCodec) -> float:
        """Return the mean squared error of the frames that the codec draws one step ahead.

        The step is a ridge regression on the last values, their change and the action. Every codec
        gets the same, and pixels are the only units that they share.
        """
        fitted, scored = (
            [_steps(codec, run) for run in runs] for runs in (self.fitted, self.scored)
        )
        _, inputs, changes = map(np.concatenate, zip(*fitted, strict=True))
        lasts, asked, _ = map(np.concatenate, zip(*scored, strict=True))
        whole = np.isfinite(inputs).all(axis=1) & np.isfinite(changes).all(axis=1)
        if whole.any():
            scaling = Scaling.of(inputs[whole])
            design, usual = scaling.standardise(inputs[whole]), changes[whole].mean(axis=0)
            gram = design.T @ design + _RIDGE * len(design) * np.eye(design.shape[1])
            weights = np.linalg.solve(gram, design.T @ changes[whole])
            lasts = lasts + usual + np.nan_to_num(scaling.standardise(asked)) @ weights
        actual = [frame for run in self.scored for frame in run.values[1:]]
        chosen = np.linspace(0, len(actual) - 1, min(len(actual), _SCORED)).astype(int)
        drawn = zip(codec.decode(lasts[chosen]), chosen, strict=True)
        return float(
            np.mean([np.mean((np.float32(frame) - actual[at]) ** 2) for frame, at in drawn])
        )


def _runs(video: Sequence[Series], most: int, seed: int) -> list[Series]:
    """Return runs of two frames or more, from all over the video."""
    runs = [
        episode.cut(start, start + _RUN_FRAMES)
        for episode in video
        for start in range(0, len(episode.values) - 1, _RUN_FRAMES)
    ]
    return [runs[at] for at in np.random.default_rng(seed).permutation(len(runs))[:most]]


def _steps(codec: AbstractImageCodec, run: Series) -> tuple[Float[np.ndarray, "step _column"], ...]:
    """Return the values before each step, all that the step may depend on, and its change."""
    values = codec.encode_frames(run.values).astype(float)
    changes = shortest(np.diff(values, axis=0, prepend=values[:1]), codec.periods)
    inputs = np.hstack([values, changes, np.nan_to_num(run.actions[: len(values)])])
    return values[:-1], inputs[:-1], changes[1:]
