"""An invertible map with a cheap log-determinant. Any leading axes are batch axes."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from whyworld.models.nn.networks import MLP, Dense

Points = Float[Array, "*batch size"]
_Mapped = tuple[Points, Float[Array, "*batch"]]

_UNITS_PER_AXIS = 16
_MOST_LOG_SCALE = 1.5
_KNOTS = np.linspace(-2.8, 2.8, 8, dtype=np.float32)
BEND_SLOPES = len(_KNOTS) + 1
_SOFTNESS = 0.6
_HALVINGS = 40


class Bend(eqx.Module):
    """A bend puts each axis through a monotone spline of its own, which is straight far out."""

    log_slopes: Float[Array, "size knot+1"]

    def __call__(self, x: Points) -> tuple[Points, Points]:
        """Return the values, and the slopes there."""
        slopes = jnp.exp(self.log_slopes)
        turns, past = jnp.diff(slopes), x[..., None] - _KNOTS
        # A smooth ramp that needs no exponential, which is what costs time on a CPU.
        distance = jnp.sqrt(past**2 + _SOFTNESS**2)
        ramps = past + distance + _KNOTS - np.hypot(_KNOTS, _SOFTNESS)
        values = slopes[:, 0] * x + jnp.sum(turns * ramps, axis=-1) / 2
        return values, slopes[:, 0] + jnp.sum(turns * (1 + past / distance), axis=-1) / 2

    def inverse(self, y: Points) -> Points:
        """Return the points that have these values, by bisection."""

        def halve(step: int, x: Points) -> Points:
            return x + reach * 0.5 ** (step + 1) * jnp.sign(y - self(x)[0])

        reach = jnp.abs(y) * jnp.exp(-self.log_slopes.min(axis=-1))
        return jax.lax.fori_loop(0, _HALVINGS, halve, jnp.zeros_like(y))


class FlowBlock(eqx.Module):
    """A flow block is an affine map, an optional `Bend`, and a masked autoregressive layer."""

    mixing: Dense
    bend: Bend | None
    network: MLP

    def _shift_and_log_scale(self, x: Points) -> tuple[Points, Points]:
        order = np.arange(x.shape[-1])
        ranks = np.repeat(order, self.network.layers[0].bias.size // len(order))
        masks = order[:, None] < ranks, ranks[:, None] <= ranks, ranks[:, None] <= np.tile(order, 2)
        layers = zip(self.network.layers, masks, strict=True)
        masked = MLP(tuple(Dense(layer.weight * mask, layer.bias) for layer, mask in layers), True)
        shift, raw = jnp.split(masked(x), 2, axis=-1)
        return shift, _MOST_LOG_SCALE * jnp.tanh(raw / _MOST_LOG_SCALE)

    def __call__(self, x: Points) -> _Mapped:
        """Return the image, and the log-determinant of the Jacobian."""
        x, growth = self.mixing(x), jnp.linalg.slogdet(self.mixing.weight)[1]
        if self.bend is not None:
            x, slopes = self.bend(x)
            growth += jnp.log(slopes).sum(axis=-1)
        shift, log_scale = self._shift_and_log_scale(x)
        return (x + shift) * jnp.exp(log_scale), growth + log_scale.sum(axis=-1)

    def inverse(self, y: Points) -> Points:
        """Return the points that have this image."""

        def settle(_: int, x: Points) -> Points:
            shift, log_scale = self._shift_and_log_scale(x)
            return y * jnp.exp(-log_scale) - shift

        # Each pass gets one more axis right.
        x = jax.lax.fori_loop(0, y.shape[-1], settle, y)
        x = x if self.bend is None else self.bend.inverse(x)
        return (x - self.mixing.bias) @ jnp.linalg.inv(self.mixing.weight)


class Flow(eqx.Module):
    """A flow is a masked autoregressive normalising flow (Papamakarios et al., 2017)."""

    blocks: FlowBlock
    """Stacked along a first axis."""
    last: Dense

    @classmethod
    def create(
        cls, size: int, blocks: int, *, key: PRNGKeyArray, bends: bool, units: int = _UNITS_PER_AXIS
    ) -> Self:
        """Return a flow that starts out as the identity, with a random rotation between blocks."""
        turn_key, network_key = jax.random.split(key)
        frames = [jnp.eye(size), *jax.random.orthogonal(turn_key, size, (blocks - 1,))]
        frames = jnp.stack([jnp.eye(size), *frames, jnp.eye(size)])
        turns, widths = frames[:-1].mT @ frames[1:], (size, units * size, units * size, 2 * size)
        networks = jax.vmap(lambda key: MLP.create(widths, key=key, last_gain=0, smooth=True))
        stacked = FlowBlock(
            Dense(turns[:-1], jnp.zeros((blocks, size))),
            Bend(jnp.zeros((blocks, size, BEND_SLOPES))) if bends else None,
            networks(jax.random.split(network_key, blocks)),
        )
        return cls(stacked, Dense(turns[-1], jnp.zeros(size)))

    @classmethod
    def drawn(
        cls,
        start: Float[np.ndarray, "size size"],
        blocks: int,
        units: int,
        random: np.random.Generator,
    ) -> Self:
        """Return a flow with bends that is drawn on the host, and starts out as this matrix."""
        size = len(start)
        frames = np.linalg.qr(random.standard_normal((blocks - 1, size, size)))[0]
        frames = np.stack([start.T, np.eye(size), *frames, np.eye(size)])
        turns, widths = frames[:-1].mT @ frames[1:], (size, units * size, units * size, 2 * size)
        stacked = FlowBlock(
            Dense(*jax.device_put((turns[:-1], np.zeros((blocks, size))))),
            Bend(jax.device_put(np.zeros((blocks, size, BEND_SLOPES)))),
            MLP.drawn(widths, random, last_gain=0, stack=(blocks,)),
        )
        return cls(stacked, Dense(*jax.device_put((turns[-1], np.zeros(size)))))

    def __call__(self, x: Points) -> _Mapped:
        """Return the image, and the log-determinant of the Jacobian."""
        x, growths = jax.lax.scan(lambda x, block: block(x), x, self.blocks)
        return self.last(x), growths.sum(axis=0) + jnp.linalg.slogdet(self.last.weight)[1]

    def inverse(self, y: Points) -> Points:
        """Return the points that have this image."""
        y = (y - self.last.bias) @ jnp.linalg.inv(self.last.weight)
        return jax.lax.scan(lambda y, b: (b.inverse(y), None), y, self.blocks, reverse=True)[0]

    def then(self, after: Dense) -> "Flow":
        """Return the same flow followed by an affine map."""
        return Flow(self.blocks, self.last.then(after))

    def after(self, before: Dense) -> "Flow":
        """Return the same flow preceded by an affine map."""
        first = before.then(jax.tree.map(lambda part: part[0], self.blocks.mixing))
        mixing = jax.tree.map(lambda part, new: part.at[0].set(new), self.blocks.mixing, first)
        return eqx.tree_at(lambda flow: flow.blocks.mixing, self, mixing)
