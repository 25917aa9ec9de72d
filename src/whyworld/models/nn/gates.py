"""Binary choices that gradient descent can learn."""

from jaxtyping import Float

from whyworld.models.deferred import Array, PRNGKeyArray, jax


def gate(logits: Float[Array, "*shape"], key: PRNGKeyArray | None) -> Float[Array, "*shape"]:
    """Return a straight-through Gumbel draw (VCD, Eq. 31), or with no key the likeliest value."""
    if key is not None:
        logits = logits + jax.random.logistic(key, logits.shape)
    soft = jax.nn.sigmoid(logits)
    return (logits > 0).astype(soft.dtype) + (soft - jax.lax.stop_gradient(soft))
