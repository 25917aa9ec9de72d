"""The scores of BISCUIT's experiments, for data that holds its ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
from jaxtyping import Float, Int

from whyworld.analysis.independent import (
    MOST_FRAMES,
    independent_variables,
    true_groups,
    true_scalars,
    true_touches,
)
from whyworld.analysis.scores.disentanglement import (
    Disentanglement,
    disentanglement,
    interaction_f1,
)
from whyworld.analysis.scores.scalars import Scalars
from whyworld.analysis.truth import Measures, NotApplicableError, truth
from whyworld.core.scaling import Scaling
from whyworld.data.trajectories import Trajectories
from whyworld.data.windows import Series
from whyworld.models.codecs.autoencoder import ResidualMLP
from whyworld.models.codecs.images.codec import AbstractImageCodec, owners_of
from whyworld.models.inference import encode, touch_chances
from whyworld.models.world_model import WorldModel
from whyworld.training.components import Components
from whyworld.training.loop import Budget
from whyworld.training.pairs import Pairs, PairSplit, mapped, squared_error, train

_MOST_TRIPLETS = 2000
_PROBE_WIDTH = 96
_PROBE_STEPS = 1500


@dataclass(frozen=True)
class Identification:
    """Identification scores say how well a model's variables and interactions match the truth."""

    model: WorldModel
    scaling: Scaling
    image_codec: AbstractImageCodec | None
    data: Trajectories
    series: Sequence[Series]
    """The same episodes, in standard units."""

    @property
    def measures(self) -> Measures:
        return {
            "r2": lambda: self._disentanglement.r2._asdict(),
            "spearman": lambda: self._disentanglement.spearman._asdict(),
            "interaction_f1": self._interaction_f1,
            "triplet_error": self._triplet_error,
        }

    def _interaction_f1(self) -> float:
        true = true_touches(self.data)
        if self.model.prior.structure().interactions is None:
            raise NotApplicableError("the model learns no interactions")
        series = encode(self.model, self.series)
        z = np.concatenate([episode.values[:-1] for episode in series])
        actions = np.concatenate([episode.actions[:-1] for episode in series])
        firsts = np.unique(owners_of(self.image_codec, z.shape[1]), return_index=True)[1]
        return interaction_f1(true, touch_chances(self.model, z, actions)[:, firsts] > 0.5)

    def _triplet_error(self) -> dict[str, float]:
        """Return the error of mixed and of real frames, as read by a probe that knows the truth."""
        frames, count = truth(self.data, "triplet_observations"), len(self._scalars.each)
        true = truth(self.data, "triplet_variables", (len(frames), 3, count))[:_MOST_TRIPLETS]
        mask = truth(self.data, "triplet_mask", (len(frames), count))[:_MOST_TRIPLETS]
        frames = self._seen("triplet_observations", (len(frames), 3), _MOST_TRIPLETS)
        first, second = np.moveaxis(self.model.codec.encode_frames(frames[:, :2]), 1, 0)
        scalar = (self._disentanglement.owners[:, None] == self._groups(count)).argmax(axis=1)
        mixed = self.model.codec.decode_frames(np.where(mask[:, scalar], second, first))
        read = self._probed(np.concatenate([mixed, frames[:, 2]]))
        model, floor = (self._scalars.distance(guess, true[:, 2]) for guess in np.split(read, 2))
        return {"model": model, "floor": floor}

    def _probed(
        self, frames: Float[np.ndarray, "row observation"]
    ) -> Float[np.ndarray, "row true"]:
        known, true = self._independent
        weights = np.array(self.scaling.spread) if self.image_codec else np.ones(known.shape[1])
        into = Components.of(known, weights).into
        targets = self._scalars.targets(true).astype(np.float32)
        pairs = Pairs(mapped(into, known), targets, targets[:, :0])
        spared = pairs.size // 10
        sample = PairSplit(pairs.take(slice(spared, None)), pairs.take(slice(spared)))
        sizes = pairs.before.shape[1], _PROBE_WIDTH, targets.shape[1]
        probe = ResidualMLP.create(*sizes, key=jax.random.key(0))
        budget = Budget(sample.afforded(_PROBE_STEPS), 1e-2, 0.01, "soap")
        probe = train(probe, squared_error, sample, budget, label="Teaching a reader", seed=0)
        return self._scalars.guess(mapped(probe, mapped(into, frames)))

    @cached_property
    def _independent(self) -> tuple[np.ndarray, np.ndarray]:
        true = independent_variables(self.data)
        frames = self._seen("independent_observations", (len(true),), MOST_FRAMES)
        return frames, true[:MOST_FRAMES].astype(float)

    @cached_property
    def _scalars(self) -> Scalars:
        return true_scalars(self.data, self._independent[1])

    @cached_property
    def _disentanglement(self) -> Disentanglement:
        frames, true = self._independent
        learned = self.model.codec.encode_frames(frames)
        return disentanglement(true, learned, self._scalars, self._groups(true.shape[1]))

    def _groups(self, count: int) -> Int[np.ndarray, " true"]:
        return true_groups(self.data, count)

    def _seen(self, name: str, batch: tuple[int, ...], most: int) -> np.ndarray:
        """Return frames of the truth, as the model sees its observations."""
        shape = self.image_codec.shape if self.image_codec else (len(self.scaling.centre),)
        frames = truth(self.data, name, (*batch, *shape))[:most]
        if self.image_codec:
            return np.nan_to_num(self.scaling.standardise(self.image_codec.encode_frames(frames)))
        if not np.isfinite(frames).all():
            raise NotApplicableError(f"true_{name} has missing values")
        return self.scaling.standardise(frames)
