"""The objective of VCD and RSSM: the evidence lower bound, with penalties on structure."""

from typing import cast

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from whyworld.data.windows import Windows
from whyworld.models.codecs.codec import Code, IdentityCodec
from whyworld.models.priors.gaussian import AbstractAnalyticBelief, GaussianBelief, entropy
from whyworld.models.priors.recurrent_prior import AbstractRecurrentPrior
from whyworld.models.scenario import Clamps
from whyworld.models.unroll import initial_state, unroll
from whyworld.models.world_model import WorldModel


class NegativeELBO(eqx.Module):
    """This loss is the negative of VCD's Eq. 30, per frame. Without gates it is Eq. 22.

    The codec is variational, or else each column is a latent. Then there is nothing to reconstruct,
    and the KL divergence becomes the prior's negative log density.
    """

    environments: tuple[int, ...] = eqx.field(static=True)
    """Of the batch's groups, in rising order."""
    gaps: bool = eqx.field(static=True)
    """Whether cells are missing inside windows, where the prior must be fed its own beliefs."""
    reconstruction_sd: Float[Array, ""]
    edge_penalty: Float[Array, ""]
    target_penalty: Float[Array, ""]

    def __call__(
        self, model: WorldModel, batch: Windows, spent: Float[Array, ""], key: PRNGKeyArray
    ) -> Float[Array, ""]:
        """Return the loss of a batch with axes (group, window, time)."""
        of_codec, of_latents = self.costs(model, batch, key)
        return (
            of_codec + of_latents.sum() + self._penalty(cast(AbstractRecurrentPrior, model.prior))
        )

    def costs(
        self, model: WorldModel, batch: Windows, key: PRNGKeyArray
    ) -> tuple[Float[Array, ""], Float[Array, " latent"]]:
        """Return the codec's cost per frame, and the prior's for each latent."""
        noise_key, gate_key = jax.random.split(key)
        values, seen = jnp.asarray(batch.values), jnp.asarray(batch.seen)
        code = model.codec.encode(values)
        if not isinstance(model.codec, IdentityCodec):
            # An encoder needs the whole frame.
            seen = jnp.broadcast_to(seen.all(axis=-1, keepdims=True), code.mean.shape)
            z = GaussianBelief(*code).sample(code_noise(noise_key, code.mean.shape))
            errors = (model.codec.decode(z) - values) / self.reconstruction_sd
            codec_cost = 0.5 * (seen[..., :1] * errors**2).sum() - (seen * entropy(code)).sum()
        else:
            z, codec_cost = code.mean, 0.0

        prior = cast(AbstractRecurrentPrior, model.prior)
        beliefs = self._beliefs(prior, seen * z, jnp.asarray(batch.actions), seen, gate_key)
        later = beliefs.cross_entropy(Code(*(part[:, :, 1:] for part in code)))
        first = GaussianBelief(jnp.zeros(()), jnp.ones(())).cross_entropy(code)
        # Until a latent has been seen in the window, it has the first frame's prior.
        has_past = jnp.cumsum(seen, axis=2) > 1
        costs = jnp.where(has_past, jnp.concatenate([first[:, :, :1], later], axis=2), first)
        frames = jnp.maximum(seen.any(axis=-1).sum(), 1)
        return codec_cost / frames, (seen * costs).sum(axis=(0, 1, 2)) / frames

    def _beliefs(
        self,
        prior: AbstractRecurrentPrior,
        z: Float[Array, "group window time latent"],
        actions: Float[Array, "group window time action"],
        seen: Bool[Array, "group window time latent"],
        key: PRNGKeyArray,
    ) -> AbstractAnalyticBelief:
        keys = jax.random.split(key, z.shape[:2])
        if not self.gaps:
            inputs = jnp.concatenate([z, actions], axis=-1)
            return prior.follow(self.environments, inputs[:, :, :-1], keys)

        def filtered(
            environment: Array, z: Array, actions: Array, seen: Array, key: PRNGKeyArray
        ) -> AbstractAnalyticBelief:
            clamps = Clamps.observing(z[:-1], actions[:-1], seen[:-1])
            scenario = prior.scenario(environment).clamped(clamps)
            state = initial_state(prior, scenario, carry=prior.start(scenario, key=key))
            return cast(AbstractAnalyticBelief, unroll(prior, scenario, state=state).beliefs)

        in_group = jax.vmap(filtered, (None, 0, 0, 0, 0))
        return jax.vmap(in_group)(jnp.array(self.environments), z, actions, seen, keys)

    def _penalty(self, prior: AbstractRecurrentPrior) -> Float[Array, ""]:
        """Return the expected numbers of edges and of targets, weighted."""
        edges, changes, *_ = prior.structure()
        if edges is None or changes is None:
            return jnp.zeros(())
        return self.edge_penalty * edges.sum() + self.target_penalty * changes.sum()


def code_noise(
    key: PRNGKeyArray, shape: tuple[int, ...]
) -> Float[Array, "group window time latent"]:
    """Draw noise with a key per frame, so that padding leaves earlier frames' noise alone."""
    groups, windows, frames, latents = shape

    def at(frame: Array) -> Float[Array, "group window latent"]:
        return jax.random.normal(jax.random.fold_in(key, frame), (groups, windows, latents))

    return jax.vmap(at, out_axes=2)(jnp.arange(frames))
