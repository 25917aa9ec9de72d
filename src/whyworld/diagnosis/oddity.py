"""Stretches of one long recording whose errors are unlike those of the others."""

import numpy as np
from jaxtyping import Float, Int

from whyworld.diagnosis.residuals import log_loss

_SD_PER_MEDIAN_DEVIATION = 1.48
_FEWEST_STRETCHES = 16
_FAR = 7.0
# A bounce or a glitch past so many scales pulls hardly at all.
_OUTLIER = 5.0
_LEAST_DEPARTURE = 0.1


def signature(
    noise: Float[np.ndarray, "time latent"], causes: Float[np.ndarray, "time source"]
) -> Float[np.ndarray, "latent source+2"]:
    """How large the errors are, which way they lean, and how they follow each cause."""
    counts = np.maximum(np.isfinite(noise).sum(axis=0), 1)
    noise, causes = np.nan_to_num(noise).clip(-1e6, 1e6), np.nan_to_num(causes)
    causes = (causes - causes.mean(axis=0)) / np.maximum(causes.std(axis=0), 1e-6)
    pulls = noise / (1 + (noise / _OUTLIER) ** 4)
    sums = np.column_stack([log_loss(noise).sum(axis=0), pulls.sum(axis=0), pulls.T @ causes])
    return (sums / counts[:, None]).astype(np.float32)


def oddness(
    signatures: Float[np.ndarray, "stretch latent feature"], frames: Int[np.ndarray, " stretch"]
) -> Float[np.ndarray, "stretch latent"]:
    """Over 1 where a stretch lies further from the median than the usual scatter can explain."""
    if len(signatures) < _FEWEST_STRETCHES:
        return np.zeros(signatures.shape[:2])
    departures = np.abs(signatures - np.median(signatures, axis=0))
    departures *= np.sqrt(np.minimum(frames / np.median(frames), 1))[:, None, None]
    scatter = _SD_PER_MEDIAN_DEVIATION * np.median(departures, axis=0)
    return (departures / np.maximum(_FAR * scatter, _LEAST_DEPARTURE)).max(axis=-1)
