"""Giving a model of video its camera."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from whyworld.api.fitted import Fitted
from whyworld.diagnosis.floors import no_less_than_typical
from whyworld.methods.camera import learn_camera
from whyworld.models.codecs.images.codec import Frames


def with_camera(fitted: Fitted, episodes: Sequence[Frames]) -> Fitted:
    """Return the model with the camera of its training frames. One of tables has none."""
    if (image_codec := fitted.image_codec) is None:
        return fitted
    manifest, world = fitted.manifest, fitted.world

    def read(frames: Frames) -> Float[np.ndarray, "frame value"]:
        # Each as an episode of its own, since they do not follow each other.
        codes = image_codec.encode_frames(frames[:, None])[:, 0]
        return manifest.observation_scaling.standardise(codes)

    camera = learn_camera(episodes, read, world, manifest.seed)
    calibration = fitted.calibrations[0]
    shown = range(calibration.variables - len(manifest.data.measurements))
    units = {at: calibration.regressions[test].unit for at, test in calibration.first_tests.items()}
    errors = no_less_than_typical(camera.errors, {at: units[at] for at in shown if at in units})
    return replace(fitted, camera=replace(camera, errors=errors))
