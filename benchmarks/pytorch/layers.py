"""Layers that start from given weights. Leading axes of a weight stack independent networks."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Weights = dict[str, Any]
"""Nested by the parts of each array's dotted name."""


class Linear(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(weights["weight"]), nn.Parameter(weights["bias"])

    def forward(self, x: Tensor) -> Tensor:
        """(row, input), or (network, row, input) for a stack."""
        if self.weight.ndim == 2:
            return torch.addmm(self.bias, x, self.weight)
        return torch.baddbmm(self.bias[:, None], x, self.weight)


def mlp(weights: Weights, activation: Callable[[], nn.Module]) -> nn.Sequential:
    layers = [Linear(layer) for layer in weights["layers"].values()]
    return nn.Sequential(*[part for layer in layers for part in (layer, activation())][:-1])


def mapped(function: Callable[..., Tensor], *trees: Any) -> Any:
    if isinstance(trees[0], dict):
        return {name: mapped(function, *(tree[name] for tree in trees)) for name in trees[0]}
    return function(*trees)
