"""What the recipes of VCD and its baselines share: the codec and the descent."""

import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from whyworld.core.errors import DataError
from whyworld.core.progress import note
from whyworld.data.windows import Series, Windows, WindowSource
from whyworld.methods.auto.unmixing import find_variables
from whyworld.methods.stages import Task
from whyworld.methods.vcd.elbo import NegativeELBO
from whyworld.methods.vcd.settings import PublishedSettings
from whyworld.models.codecs.codec import AbstractCodec, IdentityCodec, LinearCodec
from whyworld.models.codecs.variational import VariationalCodec
from whyworld.models.world_model import WorldModel
from whyworld.training.devices import ShardedBatches
from whyworld.training.loop import Budget, descend

_WINDOWS_PER_STEP = 12
_LEAST_LATENT_VARIANCE = math.exp(-3)
# Columns cannot spread out to escape a floor, as latents do, so theirs is 1% of their sd.
_LEAST_COLUMN_VARIANCE = 1e-4


def least_variance(task: Task) -> float:
    """Return the floor under the prior's variance."""
    return _LEAST_COLUMN_VARIANCE if task.variables == "columns" else _LEAST_LATENT_VARIANCE


def first_codec(
    task: Task, settings: PublishedSettings, *, key: PRNGKeyArray
) -> tuple[AbstractCodec, int]:
    """Return the codec before training, and how many latents it has."""
    columns = task.training[0].values.shape[1]
    if task.variables == "columns":
        if settings.start == "warm":
            note("Each column is a variable already, so start=warm changes nothing.")
        return IdentityCodec(), columns
    # The columns of a video are its VAE's codes. An affine codec can be multiplied into that VAE.
    variance, layers = _LEAST_LATENT_VARIANCE, {"widths": ()} if task.images else {}
    if settings.start == "cold":
        codec = VariationalCodec.create(columns, settings.latents, variance, key=key, **layers)
        return codec, settings.latents
    found = _spread_out(find_variables(task.training, task.seed), settings)
    if task.images:
        return VariationalCodec.of_linear(found, variance), len(found.mixing)
    return VariationalCodec.around(found, variance, key=key), len(found.mixing)


def _spread_out(codec: LinearCodec, settings: PublishedSettings) -> LinearCodec:
    """Give each variable of unit variance the sd that the objective favours.

    A code's noise stays near the prior's floor. At sd s that noise costs `blur / 2s²` a frame
    in reconstruction, and the first frame's prior costs `s² / 2` a window.
    """
    blur = _LEAST_LATENT_VARIANCE * (codec.mixing**2).sum(axis=1) / settings.reconstruction_sd**2
    sd = (settings.window * blur) ** 0.25
    return LinearCodec(codec.unmixing * sd, codec.mixing / sd[:, None])


def newest(task: Task) -> list[Series]:
    """Return the episodes of the environment that is being adapted to."""
    return [episode for episode in task.training if episode.environment == task.environments - 1]


def maximise_elbo(
    model: WorldModel,
    series: Sequence[Series],
    settings: PublishedSettings,
    budget: Budget,
    *,
    label: str,
    seed: int,
    multiples: PyTree | None = None,
    edge_penalty: float = 0.0,
    target_penalty: float = 0.0,
    fill: Callable[[Windows], Windows] = lambda windows: windows,
) -> WorldModel:
    """Return the model after descending on `NegativeELBO`."""
    objective, batches = elbo_on(model, series, settings, edge_penalty, target_penalty, fill)
    return descend(model, objective, batches, budget, label=label, seed=seed, multiples=multiples)


def elbo_on(
    model: WorldModel,
    series: Sequence[Series],
    settings: PublishedSettings,
    edge_penalty: float = 0.0,
    target_penalty: float = 0.0,
    fill: Callable[[Windows], Windows] = lambda windows: windows,
) -> tuple[NegativeELBO, ShardedBatches]:
    """Return the loss, and batches with as many windows from each environment as from any other."""
    _require_transitions(series, whole_frames=isinstance(model.codec, VariationalCodec))
    length = min(settings.window, max(len(episode.values) for episode in series))
    source = WindowSource(series, length, whole=0)
    starts = _window_starts(series, length)
    size = settings.batch or max(2, _WINDOWS_PER_STEP // len(starts))

    def choose(random: np.random.Generator, steps: int) -> np.ndarray:
        return np.stack([random.choice(rows, (steps, size)) for rows in starts.values()], axis=1)

    batches = ShardedBatches(choose, lambda rows: fill(source.windows(rows)))
    objective = NegativeELBO(
        environments=tuple(starts),
        gaps=any(np.isnan(episode.values).any() for episode in series),
        reconstruction_sd=jnp.float32(settings.reconstruction_sd),
        edge_penalty=jnp.float32(edge_penalty),
        target_penalty=jnp.float32(target_penalty),
    )
    return objective, batches


def _window_starts(series: Sequence[Series], length: int) -> dict[int, np.ndarray]:
    """Return each environment's rows where a window fits, or where a shorter episode begins."""
    starts: dict[int, list[np.ndarray]] = {}
    row = 0
    for episode in series:
        rows = row + np.arange(max(len(episode.values) - length, 0) + 1)
        starts.setdefault(int(episode.environment), []).append(rows)
        row += len(episode.values)
    return {environment: np.concatenate(starts[environment]) for environment in sorted(starts)}


def _require_transitions(series: Sequence[Series], *, whole_frames: bool) -> None:
    usable = np.all if whole_frames else np.any
    if not any(usable(np.isfinite(episode.values), axis=1).sum() > 1 for episode in series):
        raise DataError(
            "No episode has two frames with a value in every column, which this method's encoder "
            "needs. Leave out the columns with gaps, or use --variables columns."
            if whole_frames
            else "No episode has two frames with values. Record longer episodes."
        )
