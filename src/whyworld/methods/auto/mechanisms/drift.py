"""How far one mechanism strays when it is left to itself, and its causes are as recorded."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Array, Float

from whyworld.data.clock import coarsen
from whyworld.data.windows import Series, Windows, WindowSource
from whyworld.models.batching import unroll_batch
from whyworld.models.priors.sparse import Mechanism, SparsePrior
from whyworld.models.scenario import Clamps

_HORIZON = 32
_WINDOWS = 64
# In standard deviations. Past this a forecast is lost, however far it goes.
_LOST = 10.0


def sample_windows(series: Sequence[Series], depth: int, clock: int) -> Windows | None:
    """Return evenly spread windows to measure drift on, or None where no episode has one."""
    coarse = [coarsen(episode, clock) for episode in series]
    source = WindowSource(coarse, depth + _HORIZON, whole=depth + 1, stride=clock)
    if not len(source):
        return None
    return source.windows(source.starts[np.linspace(0, len(source) - 1, _WINDOWS).astype(int)])


def drifts(
    prior: SparsePrior, candidates: Sequence[Mechanism], latent: int, windows: Windows
) -> Float[np.ndarray, " candidate"]:
    """Return the mean absolute error of each candidate for one variable of the reference."""
    rows = np.concatenate([windows.values, windows.actions], axis=-1)
    held = np.concatenate([windows.seen, np.ones(windows.actions.shape, bool)], axis=-1)
    ahead = np.s_[:, -_HORIZON:, latent]
    held[ahead] = False
    scenario, owners = prior.scenario(0).clamped(Clamps(rows, held)), np.asarray(prior.owners)

    def placed(bank: Array, candidate: np.ndarray) -> np.ndarray:
        members = np.array(bank)
        members[owners[0, latent]] = candidate
        return members

    def drift(candidate: Mechanism) -> float:
        trial = replace(prior, bank=jax.tree.map(placed, prior.bank, candidate))
        errors = np.abs(unroll_batch(trial, scenario).path[ahead] - rows[ahead])
        return float(np.mean(np.fmin(errors, _LOST) * windows.seen[ahead]))

    return np.array([*map(drift, candidates)])
