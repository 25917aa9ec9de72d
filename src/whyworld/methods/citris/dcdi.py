"""DCDI (Brouillard et al., 2020): an acyclic graph of columns, from samples without time."""

import numpy as np
from jaxtyping import Float, Int
from pydantic import Field

from whyworld.core.settings import Settings
from whyworld.methods.biscuit.shared import EFFORT, adapt
from whyworld.methods.citris.dcdi_score import InterventionalModel, score_loss
from whyworld.methods.recipe import Recipe
from whyworld.methods.stages import FitState, Task
from whyworld.models.codecs.codec import IdentityCodec
from whyworld.models.world_model import WorldModel
from whyworld.training.devices import ShardedBatches
from whyworld.training.loop import Budget, descend, rates

_STEPS = 2000
_BATCH = 128
_RATE = 1e-2
_CHOICE_PACE = 3.0


class DcdiSettings(Settings):
    """These are the settings of DCDI."""

    targets: str | dict[str, str | tuple[str, ...]] | None = Field(
        default=None, description="each environment's, like 'drug=a;both=a,b'; else the data's"
    )
    perfect: bool = Field(default=True, description="whether a target is cut off from its causes")
    edge_penalty: float = Field(default=0.02, ge=0, description="nats per row an edge must gain")
    change_penalty: float = Field(
        default=0.03, ge=0, description="nats per row of its environment that a target must gain"
    )
    hidden: int = Field(default=16, ge=1, le=1024, description="units in each layer of a mechanism")
    steps: int | None = Field(default=None, ge=0, description="else set by the effort")


def _complete_rows(task: Task) -> tuple[Float[np.ndarray, "row variable"], Int[np.ndarray, " row"]]:
    values = np.concatenate([episode.values for episode in task.training], dtype=np.float32)
    environments = np.concatenate([np.full(len(s.values), s.environment) for s in task.training])
    complete = np.isfinite(values).all(axis=1)
    return values[complete], environments[complete].astype(np.int32)


def _initialise(state: FitState[None], settings: DcdiSettings) -> FitState[InterventionalModel]:
    """Start the order and the targets from Kolmogorov-Smirnov tests of each column."""
    task, (values, environments) = state.task, _complete_rows(state.task)
    model = InterventionalModel.create(
        values.shape[1],
        task.intervened,
        width=settings.hidden,
        # A needless input, or a needless mechanism, gains about this much by chance.
        edge_price=settings.edge_penalty + settings.hidden / len(values),
        target_prices=settings.change_penalty + settings.hidden / np.bincount(environments),
        perfect=settings.perfect,
        seed=task.seed,
    )
    return state.then(model.with_head_start(values, environments))


def _maximise_score(
    state: FitState[InterventionalModel], settings: DcdiSettings
) -> FitState[WorldModel]:
    """Learn the graph, the targets and the mechanisms by the penalised likelihood."""
    task, model, (values, environments) = state.task, state.learned, _complete_rows(state.task)

    batches = ShardedBatches.rows(
        len(values), _BATCH, lambda rows: (values[rows], environments[rows])
    )
    steps = round(EFFORT[task.effort] * _STEPS) if settings.steps is None else settings.steps
    paces = rates(
        model,
        (lambda m: (m.shared, m.local), 1.0),
        (lambda m: m.graph, _CHOICE_PACE),
        (lambda m: m.flat_targets, _CHOICE_PACE * (task.intervened is None)),
    )
    plan = Budget(steps, _RATE, 0.05)
    model = descend(
        model, score_loss, batches, plan, label="Testing graphs", seed=task.seed, multiples=paces
    )
    return state.then(WorldModel(IdentityCodec(), model.prior()))


DCDI = Recipe(DcdiSettings, (_initialise, _maximise_score), adapt, timeless=True)
