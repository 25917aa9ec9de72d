"""A flow trained through the blocks' prior, and CITRIS's target classifier beside it."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from optax import sigmoid_binary_cross_entropy

from whyworld.methods.citris.blocks import BlockPrior, blocks_loss
from whyworld.methods.citris.graphs import while_learning
from whyworld.models.nn.flows import Flow
from whyworld.models.nn.networks import MLP
from whyworld.training.pairs import Pairs, mapped

_CODE_NOISE = 0.005
_WIDTH = 48
_CLASSIFIED = 64
_VALIDATION_ROWS = 4096


class TargetClassifier(eqx.Module):
    """This classifier predicts every target from the last frame and one block of the next."""

    network: MLP
    usual_rates: Float[np.ndarray, "2 block target"]
    """How often each target is on, where the block's own is off and where it is on."""
    weight: Float[np.ndarray, ""]

    @classmethod
    def create(
        cls,
        latents: int,
        targets: Float[np.ndarray, "row target"],
        weight: float,
        key: PRNGKeyArray,
    ) -> Self:
        """Return an untrained classifier, which knows how often the targets go together."""
        block_on, count = np.pad(targets, ((0, 0), (1, 0))), targets.shape[1]
        rates = [
            side.T @ targets / np.maximum(side.sum(0), 1)[:, None]
            for side in (1 - block_on, block_on)
        ]
        sizes = 2 * latents + 1 + count, _WIDTH, _WIDTH, count
        network = MLP.create(sizes, key=key, smooth=True)
        return cls(network, np.asarray(rates, np.float32), np.asarray(weight, np.float32))

    def loss(self, prior: BlockPrior, pairs: Pairs, spent: Array, key: PRNGKeyArray) -> Array:
        """Return the losses of the classifier and of the latents.

        The classifier learns to be right. The latents learn to give their own target away, and no
        more of the others than that does.
        """
        count = self.usual_rates.shape[2]
        targets = pairs.action[:, -count:]
        block_on = jnp.pad(targets, ((0, 0), (1, 0)))[..., None]
        shown = pairs.after[:, None] * prior.members(pairs.size, spent, key).mT
        before = jnp.broadcast_to(jax.lax.stop_gradient(pairs.before)[:, None], shown.shape)
        which = jnp.broadcast_to(jnp.eye(1 + count), (pairs.size, 1 + count, 1 + count))
        inputs = jnp.concatenate([before, shown, which], axis=-1)
        logits = self.network(jax.lax.stop_gradient(inputs))
        guesses = jax.lax.stop_gradient(self.network)(inputs)
        wanted = jnp.where(block_on > 0.5, self.usual_rates[1], self.usual_rates[0])
        # Within a step, an untouched block rightly shows the targets of its causes.
        counts = 1 - prior.instant * (1 - block_on) * (1 - jnp.eye(1 + count, count, -1))
        right = sigmoid_binary_cross_entropy(
            logits, jnp.broadcast_to(targets[:, None], logits.shape)
        )
        apart = counts * sigmoid_binary_cross_entropy(guesses, wanted)
        return while_learning(right.mean() + self.weight * apart.mean(), spent)


class Disentangler(eqx.Module):
    """A disentangler is CITRIS's flow, prior and target classifier, trained together."""

    flow: Flow
    prior: BlockPrior
    classifier: TargetClassifier | None

    def latents(self, codes: Pairs) -> Pairs:
        """Return the pairs as latents."""
        before, after = (mapped(self.flow, part)[0] for part in (codes.before, codes.after))
        return Pairs(before, after, codes.action)

    def cost(self, codes: Pairs) -> float:
        """Return the nats a pair under the likeliest choices."""
        return float(_settled_loss(self, codes.take(slice(_VALIDATION_ROWS))))


def disentangling_loss(model: Disentangler, codes: Pairs, spent: Array, key: PRNGKeyArray) -> Array:
    """Return the codes' negative log likelihood, with the classifier's loss."""
    keys = jax.random.split(key, 3)
    # The noise sets a resolution, without which codes that repeat exactly have no least cost.
    noisy = codes.after + _CODE_NOISE * jax.random.normal(keys[0], codes.after.shape)
    z, growth = model.flow(jnp.concatenate([codes.before, noisy]))
    pairs = Pairs(z[: codes.size], z[codes.size :], codes.action)
    loss = blocks_loss(model.prior, pairs, spent, keys[1]) - growth[codes.size :].mean()
    if model.classifier is None:
        return loss
    return loss + model.classifier.loss(model.prior, pairs.take(slice(_CLASSIFIED)), spent, keys[2])


@eqx.filter_jit
def _settled_loss(model: Disentangler, codes: Pairs) -> Array:
    return disentangling_loss(model, codes, jnp.ones(()), jax.random.key(0))
