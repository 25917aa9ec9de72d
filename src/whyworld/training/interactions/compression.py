"""The frozen autoencoder under a flow. It is the same whatever prior comes after it."""

from whyworld.training.descent.loop import Budget
from whyworld.training.interactions.objectives import Compressor, compression_loss
from whyworld.training.interactions.pairs import Sample, train


def compress(model: Compressor, sample: Sample, budget: Budget, seed: int) -> Compressor:
    return train(model, compression_loss, sample, budget, label="Compressing", seed=seed)
