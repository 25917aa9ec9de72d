"""Principal components as a network's inputs, and a decoder back to them."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from whyworld.models.codecs.autoencoder import Autoencoder, ResidualMLP
from whyworld.models.nn.networks import Dense
from whyworld.training.loop import Budget
from whyworld.training.pairs import Pairs, PairSplit, affine, mapped, squared_error, train

_ROWS = 50_000
_MOST_COMPONENTS = 128
_FAINTEST = 1e-3
_CODE_NOISE = 0.01


class Components(NamedTuple):
    """These principal components are half whitened, so faint ones show but noise is not loud."""

    into: Dense
    back: Dense
    sizes: Float[np.ndarray, " component"]
    """Times these, an error in the components is one in the weighted observations."""

    @classmethod
    def of(cls, frames: Float[np.ndarray, "row observation"], weights: np.ndarray) -> Self:
        """Return the principal components of the frames, with a weight on each column."""
        frames = frames[:_ROWS].astype(np.float64)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov((frames * weights).T)))
        count = min(np.count_nonzero(variances > _FAINTEST**2 * variances[-1]), _MOST_COMPONENTS)
        spreads, axes = np.sqrt(variances[::-1][:count]), axes[:, ::-1][:, :count]
        sizes = np.sqrt(spreads * np.sum(spreads**2) / np.sum(spreads))
        into, centre = weights[:, None] * axes / sizes, frames.mean(axis=0)
        back = sizes[:, None] * axes.T / weights
        return cls(affine(into, -centre @ into), affine(back, centre), sizes.astype(np.float32))

    def around(self, encoder: ResidualMLP, decoder: ResidualMLP) -> Autoencoder:
        """Return the autoencoder that puts these networks between the components."""
        return Autoencoder(self.into, encoder, decoder, self.back)


def fit_decoder(
    encoder: ResidualMLP, sample: PairSplit, width: int, steps: int, seed: int
) -> ResidualMLP:
    """Train a decoder from the encoder's codes back to the components in `sample`."""
    if encoder.network is None:
        back = np.linalg.pinv(np.asarray(encoder.line.weight))
        return ResidualMLP(affine(back, -np.asarray(encoder.line.bias) @ back), None)
    random = np.random.default_rng(seed)

    def with_codes(pairs: Pairs) -> Pairs:
        codes = mapped(encoder, pairs.after)
        noise = _CODE_NOISE * random.standard_normal(codes.shape, np.float32)
        return pairs._replace(before=codes + noise)

    examples = PairSplit(*map(with_codes, sample))
    inputs, outputs = (part.shape[1] for part in examples.training[:2])
    decoder = ResidualMLP.drawn(inputs, width, outputs, random)
    budget = Budget(steps, 1e-2, 0.01, "soap")
    return train(decoder, squared_error, examples, budget, label="Learning to decode", seed=seed)
