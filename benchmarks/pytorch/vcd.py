"""Variational Causal Dynamics (Lei, Schölkopf and Posner, 2023), Eqs. 8, 9, 27, 30 and 31."""

import math
from collections.abc import Callable
from operator import itemgetter

import torch
from layers import Linear, Weights, mapped, mlp
from torch import Tensor, nn
from torch.nn import functional


def _side_by_side(gru: Weights) -> tuple[Weights, Tensor]:
    """The reset gate, the keep gate and the candidate, for one product each."""
    projection = mapped(lambda *parts: torch.cat(parts, -1), *gru["projections"].values())
    return projection, torch.cat(list(gru["recurrence"].values()), -1)


class BatchedBank(nn.Module):
    """All mechanisms in each product, and only the recurrence inside the loop over time."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        projection, recurrence = _side_by_side(weights["gru"])
        self.projection, self.recurrence = Linear(projection), nn.Parameter(recurrence)
        self.head = mlp(weights["head"], nn.ReLU)

    def forward(self, x: Tensor) -> Tensor:
        """From (mechanism, time, window, source) to (mechanism, time, window, 2)."""
        driven = self.projection(x.flatten(1, 2)).unflatten(1, x.shape[1:3])
        width = self.recurrence.shape[1]
        hidden, states = x.new_zeros(len(x), x.shape[2], width), []
        for frame in driven.unbind(1):
            gates, candidate = frame.split(2 * width, -1)
            recalled_gates, recalled = torch.bmm(hidden, self.recurrence).split(2 * width, -1)
            reset, keep = torch.sigmoid(gates + recalled_gates).chunk(2, -1)
            hidden = torch.lerp(torch.tanh(torch.addcmul(candidate, reset, recalled)), hidden, keep)
            states.append(hidden)
        return self.head(torch.cat(states, 1)).unflatten(1, x.shape[1:3])


class _Mechanism(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        projection, recurrence = _side_by_side(weights["gru"])
        self.gru = nn.GRU(len(projection["weight"]), len(recurrence))
        with torch.no_grad():
            self.gru.weight_ih_l0.copy_(projection["weight"].T)
            self.gru.bias_ih_l0.copy_(projection["bias"])
            self.gru.weight_hh_l0.copy_(recurrence.T)
            self.gru.bias_hh_l0.zero_().requires_grad_(False)
        self.head = mlp(weights["head"], nn.ReLU)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.gru(x)[0].flatten(0, 1)).unflatten(0, x.shape[:2])


class ModuleBank(nn.Module):
    """PyTorch's own GRU for each mechanism, called once on the whole sequence."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        count = len(weights["gru"]["recurrence"]["0"])
        own = (mapped(torch.clone, mapped(itemgetter(one), weights)) for one in range(count))
        self.mechanisms = nn.ModuleList(map(_Mechanism, own))

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([one(own) for one, own in zip(self.mechanisms, x, strict=True)])


def _gate(logits: Tensor, noise: Tensor) -> Tensor:
    """A straight-through Gumbel draw."""
    soft = torch.sigmoid(logits + noise)
    return (soft > 0.5).float() + (soft - soft.detach())


def _divergence(mean: Tensor, variance: Tensor, centre: Tensor, spread: Tensor) -> Tensor:
    return 0.5 * (((mean - centre) ** 2 + variance) / spread + torch.log(spread / variance) - 1)


class VCD(nn.Module):
    def __init__(
        self, bank: Callable[[Weights], nn.Module], weights: Weights, constants: Weights
    ) -> None:
        super().__init__()
        codec, prior, self.constants = weights["codec"], weights["prior"], constants
        self.encoder, self.decoder = mlp(codec["encoder"], nn.ReLU), mlp(codec["decoder"], nn.ReLU)
        self.log_variance = nn.Parameter(codec["log_variance"])
        self.shared = bank(prior["shared"])
        self.local = bank(mapped(lambda *banks: torch.cat(banks), *prior["local"].values()))
        self.edge_logits = nn.Parameter(prior["edge_logits"])
        self.target_logits = nn.Parameter(torch.stack(list(prior["target_logits"].values())))

    def paces(self) -> list[tuple[list[nn.Parameter], float]]:
        """Parameters, with their multiple of the rate."""
        rest = [one for name, one in self.named_parameters() if not name.endswith("_logits")]
        return [(rest, 1.0), ([self.edge_logits, self.target_logits], self.constants["gate_pace"])]

    def draw(self, batch: Weights) -> Weights:
        groups, windows, frames, _ = batch["values"].shape
        latents, sources = self.edge_logits.shape
        return {
            "code": torch.randn(groups, windows, frames, latents),
            "edges": torch.rand(groups, windows, latents, sources).logit(),
        }

    def forward(self, batch: Weights, noise: Weights, spent: float) -> Tensor:
        """The batch has axes (environment, window, time), and the reference comes first."""
        values, constants = batch["values"], self.constants
        shape, variance = values.shape[:3], self.log_variance.exp()
        mean = self.encoder(values.flatten(0, 2)).unflatten(0, shape)
        z = mean + variance.sqrt() * noise["code"]
        errors = self.decoder(z.flatten(0, 2)) - values.flatten(0, 2)
        reconstruction = 0.5 * errors.square().sum() / constants["reconstruction_sd"] ** 2

        sources = torch.cat([z, batch["actions"]], -1)[:, :, :-1]
        parents = _gate(self.edge_logits, noise["edges"])
        # (environment, latent, time, window, source)
        masked = parents.transpose(1, 2)[:, :, None] * sources.transpose(1, 2)[:, None]
        shared = self.shared(masked.permute(1, 2, 0, 3, 4).flatten(2, 3))
        shared = shared.unflatten(2, shape[:2]).permute(2, 3, 1, 0, 4)
        local = self.local(masked[1:].flatten(0, 1))
        local = local.unflatten(0, self.target_logits.shape).transpose(1, 3)

        def divergence(mean: Tensor, belief: Tensor) -> Tensor:
            centre, excess = belief.unbind(-1)
            spread = constants["least_variance"] + functional.softplus(excess)
            return _divergence(mean[:, :, 1:], variance, centre, spread).sum(2)

        usual, own = divergence(mean, shared), divergence(mean[1:], local)
        shifted = self.target_logits[:, None].sigmoid()
        later = usual.sum() + (shifted * (own - usual[1:])).sum()
        first = _divergence(mean[:, :, 0], variance, z.new_zeros(()), z.new_ones(())).sum()
        return (
            (reconstruction + first + later) / math.prod(shape)
            + constants["edge_penalty"] * self.edge_logits.sigmoid().sum()
            + constants["target_penalty"] * self.target_logits.sigmoid().sum()
        )
