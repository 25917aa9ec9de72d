"""The frozen autoencoder under a flow. It is the same whatever prior comes after it."""

import jax

from whyworld.training.descent.loop import Budget
from whyworld.training.interactions.objectives import Compressor, compression_loss
from whyworld.training.interactions.pairs import Sample, train
from whyworld.training.sharing import shared


def compress(model: Compressor, sample: Sample, budget: Budget, seed: int) -> Compressor:
    def trained() -> tuple:
        result = train(model, compression_loss, sample, budget, label="Compressing", seed=seed)
        return result.encoder, result.decoder

    inputs = jax.tree.leaves(model), sample, budget, seed
    encoder, decoder = shared("autoencoder", inputs, trained)
    return Compressor(encoder, decoder, model.sizes)
