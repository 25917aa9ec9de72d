"""The frozen autoencoder under a flow. It is the same whatever prior comes after it."""

from whyworld.methods.biscuit.objectives import ComponentAutoencoder, compression_loss
from whyworld.training.loop import Budget
from whyworld.training.pairs import PairSplit, train


def compress(
    model: ComponentAutoencoder, sample: PairSplit, budget: Budget, seed: int
) -> ComponentAutoencoder:
    return train(model, compression_loss, sample, budget, label="Compressing", seed=seed)
