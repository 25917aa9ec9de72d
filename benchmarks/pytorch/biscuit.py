"""BISCUIT-VAE (Lippe et al., 2023), with whyworld's codec of dense layers on principal components.

The networks of all latents share each product.
"""

import torch
from layers import Linear, Weights, mlp
from torch import Tensor, nn
from torch.nn import functional

_LEAST_LOG_SCALE, _MOST_LOG_SCALE = -5.0, 1.0
_MOST_FLOW_LOG_SCALE = 1.5
_LOWEST_FREQUENCY = 2 / 3**0.5
_LAST_SHARPNESS = 3.0
_PENALTY_FROM = 0.3


class _Residual(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.line, self.network = Linear(weights["line"]), mlp(weights["network"], nn.SiLU)

    def forward(self, x: Tensor) -> Tensor:
        return self.line(x) + self.network(x)


class _Flow(nn.Module):
    """Blocks of a linear and an autoregressive affine map, whose weights are stacked."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.mixing, self.last = Linear(weights["blocks"]["mixing"]), Linear(weights["last"])
        self.layers = nn.ModuleList(map(Linear, weights["blocks"]["network"]["layers"].values()))
        _, size, width = self.layers[0].weight.shape
        order = torch.arange(size)
        ranks = order.repeat_interleave(width // size)
        masks = order[:, None] < ranks, ranks[:, None] <= ranks, ranks[:, None] <= order.repeat(2)
        self.masks = [mask.float() for mask in masks]

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        growth = self.mixing.weight.slogdet()[1].sum() + self.last.weight.slogdet()[1]
        layers = [zip(self.mixing.weight, self.mixing.bias, strict=True)]
        for layer, mask in zip(self.layers, self.masks, strict=True):
            layers.append(zip(layer.weight * mask, layer.bias, strict=True))
        for mixing, *hidden, last in zip(*layers, strict=True):
            x = y = torch.addmm(mixing[1], x, mixing[0])
            for weight, bias in hidden:
                y = functional.silu(torch.addmm(bias, y, weight))
            shift, raw = torch.addmm(last[1], y, last[0]).chunk(2, -1)
            log_scale = _MOST_FLOW_LOG_SCALE * torch.tanh(raw / _MOST_FLOW_LOG_SCALE)
            x, growth = (x + shift) * log_scale.exp(), growth + log_scale.sum(-1)
        return self.last(x), growth


class BiscuitVAE(nn.Module):
    def __init__(self, weights: Weights, constants: Weights) -> None:
        super().__init__()
        codec, prior = weights["compressor"], weights["causal"]["prior"]
        self.sizes, self.constants = codec["sizes"], constants
        self.encoder, self.decoder = _Residual(codec["encoder"]), _Residual(codec["decoder"])
        self.flow, self.gates = _Flow(weights["causal"]["flow"]), mlp(prior["gates"], nn.SiLU)
        self.context = mlp(prior["transitions"]["context"], nn.SiLU)
        self.embeddings = nn.Parameter(prior["transitions"]["embeddings"])
        self.head = mlp(prior["transitions"]["head"], nn.SiLU)

    def paces(self) -> list[tuple[list[nn.Parameter], float]]:
        return [(list(self.parameters()), 1.0)]

    def draw(self, batch: Weights) -> Weights:
        return {"code": torch.randn(len(batch["after"]), len(self.embeddings))}

    def forward(self, batch: Weights, noise: Weights, spent: float) -> Tensor:
        pairs = len(batch["after"])
        mean, raw = self.encoder(torch.cat([batch["before"], batch["after"]])).chunk(2, -1)
        log_scale = _LEAST_LOG_SCALE + (_MOST_LOG_SCALE - _LEAST_LOG_SCALE) * raw[pairs:].sigmoid()
        code = mean[pairs:] + log_scale.exp() * noise["code"]
        errors = self.sizes * (self.decoder(code) - batch["after"])
        z, growth = self.flow(torch.cat([mean[:pairs], code]))
        prior = self._prior_cost(*z.chunk(2), batch["action"], spent)
        return (errors.square().sum() / 2 - log_scale.sum() - growth[pairs:].sum() + prior) / pairs

    def _prior_cost(self, before: Tensor, after: Tensor, action: Tensor, spent: float) -> Tensor:
        latents, octaves = len(self.embeddings), range(self.constants["octaves"])
        phases = torch.cat([_LOWEST_FREQUENCY * 2**octave * action for octave in octaves], -1)
        # The touches have weights for the state, which by default they are not shown.
        inputs = torch.cat([action, phases.sin(), phases.cos(), torch.zeros_like(before)], -1)
        logits = self.gates(inputs.expand(latents, -1, -1))
        interaction = torch.tanh((1 + (_LAST_SHARPNESS - 1) * spent) * logits)
        scalars = torch.cat([before.T[..., None], interaction], -1)
        context = self.context(before.expand(latents, -1, -1))
        hidden = functional.silu(torch.baddbmm(context, scalars, self.embeddings))
        mean, raw = self.head(hidden).unbind(-1)
        log_scale = _LEAST_LOG_SCALE + functional.softplus(raw - _LEAST_LOG_SCALE)
        cost = (((after.T - mean) * torch.exp(-log_scale)).square() / 2 + log_scale).sum()
        if spent <= _PENALTY_FROM:
            return cost
        # Its gradient counts, and its value does not.
        charge = 4 * logits.relu().sum() + 0.01 * logits.square().sum() / latents
        return cost + self.constants["penalty"] * (charge - charge.detach())
