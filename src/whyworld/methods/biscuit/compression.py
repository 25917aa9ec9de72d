"""The frozen autoencoder under a flow. It is the same whatever prior comes after it."""

from whyworld.methods.biscuit.objectives import Compressor, compression_loss
from whyworld.training.loop import Budget
from whyworld.training.pairs import Sample, train


def compress(model: Compressor, sample: Sample, budget: Budget, seed: int) -> Compressor:
    return train(model, compression_loss, sample, budget, label="Compressing", seed=seed)
