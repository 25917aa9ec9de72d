"""How far one mechanism strays when it is left to itself, and its causes are as recorded."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from whyworld.data.clock import coarsen
from whyworld.data.windows import Series, Windows, WindowSource
from whyworld.models.priors.sparse import Mechanism

_HORIZON = 32
_WINDOWS = 64
# In standard deviations. Past this a forecast is lost, however far it goes.
_LOST = 10.0


def sample_windows(series: Sequence[Series], depth: int, clock: int) -> Windows | None:
    coarse = [coarsen(one, clock) for one in series]
    source = WindowSource(coarse, depth + _HORIZON, whole=depth + 1, stride=clock)
    if not len(source):
        return None
    return source.windows(source.starts[np.linspace(0, len(source) - 1, _WINDOWS).astype(int)])


def drifts(
    candidates: Sequence[Mechanism], latent: int, windows: Windows
) -> Float[np.ndarray, " candidate"]:
    """Mean absolute errors."""
    return np.array([_drift(one, np.asarray(latent), windows) for one in candidates])


@eqx.filter_jit
def _drift(mechanism: Mechanism, latent: np.ndarray, windows: Windows) -> Float[Array, ""]:
    def advance(history: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        row, seen = step
        error = jnp.clip(mechanism(history) - row[latent], -_LOST, _LOST)
        row = jnp.where(seen, row.at[latent].add(error), history[0])
        return jnp.concatenate([row[None], history[:-1]]), jnp.abs(error) * seen[latent]

    def errors(table: Array, seen: Array) -> Array:
        steps = table[-_HORIZON:], seen[-_HORIZON:]
        return jax.lax.scan(advance, table[:-_HORIZON][::-1], steps)[1]

    tables = jnp.concatenate([windows.values, windows.actions], axis=-1)
    seen = jnp.concatenate([windows.seen, jnp.ones(windows.actions.shape, bool)], axis=-1)
    return jax.vmap(errors)(tables, seen).mean()
