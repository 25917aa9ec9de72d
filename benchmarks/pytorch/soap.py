"""Adam in the eigenbasis of each weight matrix's gradients (SOAP; Vyas et al., 2024)."""

from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_MEMORY = 0.99
_REFRESH = 25


def _turned(x: Tensor, axes: list[Tensor]) -> Tensor:
    return axes[0].mT @ x @ axes[1] if axes else x


class Soap(torch.optim.Optimizer):
    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, {})
        self.count = 0
        for part in (part for group in self.param_groups for part in group["params"]):
            sizes = part.shape[-2:] if part.ndim > 1 else ()
            axes = [torch.eye(size).repeat(*part.shape[:-2], 1, 1) for size in sizes]
            first, second, *grams = map(torch.zeros_like, (part, part, *axes))
            self.state[part] = {"first": first, "second": second, "grams": grams, "axes": axes}

    @torch.no_grad()
    def step(self) -> None:
        self.count += 1
        for group in self.param_groups:
            for part in group["params"]:
                direction = self._direction(part.grad, self.state[part])
                part.add_(direction, alpha=-group["lr"] / (1 - _MOMENTUM**self.count))

    def _direction(self, gradient: Tensor, state: dict[str, Any]) -> Tensor:
        first, second, grams, axes = (state[name] for name in ("first", "second", "grams", "axes"))
        first.lerp_(gradient, 1 - _MOMENTUM)
        second.lerp_(_turned(gradient, axes).square(), 1 - _MEMORY)
        spread = (second / (1 - _MEMORY**self.count)).sqrt_().add_(1e-8)
        direction = _turned(_turned(first, axes) / spread, [one.mT for one in axes])
        if axes:
            grams[0].lerp_(gradient @ gradient.mT, 1 - _MEMORY)
            grams[1].lerp_(gradient.mT @ gradient, 1 - _MEMORY)
        if axes and self.count % _REFRESH == 0:
            state["axes"] = [torch.linalg.eigh(gram)[1] for gram in grams]
            overlaps = [(old.mT @ new) ** 2 for old, new in zip(axes, state["axes"], strict=True)]
            state["second"] = _turned(second, overlaps)
        return direction
