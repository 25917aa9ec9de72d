"""Training steps in plain PyTorch, for `whyworld benchmark speed`: python train.py MODEL GIVEN.npz

The file holds the first weights, the batches, the noise and the constants. With those, this takes a
step on each batch and prints one line of JSON. Then, for each number that it reads, it takes so
many steps with noise of its own, and prints the seconds of one. On a CPU these are CPU seconds.
"""

import json
import math
import sys
import time
from functools import partial
from operator import itemgetter

import numpy as np
import torch
from biscuit import BiscuitVAE
from layers import Weights, mapped
from soap import Soap
from vcd import VCD, BatchedBank, ModuleBank

_MODELS = {
    "vcd": partial(VCD, BatchedBank),
    "vcd-modules": partial(VCD, ModuleBank),
    "biscuit-vae": BiscuitVAE,
}
_OPTIMISERS = {"adam": partial(torch.optim.Adam, fused=True), "soap": Soap}
_LONGEST_GRADIENT = 10.0


def _read(path: str) -> Weights:
    given: Weights = {}
    with np.load(path) as arrays:
        torch.set_default_device(arrays["constants.device"].item())
        for name, array in arrays.items():
            *parents, last = name.split(".")
            place = given
            for parent in parents:
                place = place.setdefault(parent, {})
            place[last] = torch.tensor(array) if array.ndim else array.item()
    # A default device makes every later call pass through Python, which the CPU can do without.
    if given["constants"]["device"] == "cpu":
        torch.set_default_device(None)
    return given


def main(name: str, path: str) -> None:
    given = _read(path)
    constants, steps = given["constants"], given["constants"]["steps"]
    torch.set_num_threads(constants["threads"])
    model = _MODELS[name](given["weights"], constants)
    groups = [{"params": own, "pace": pace} for own, pace in model.paces()]
    optimiser = _OPTIMISERS[constants["optimiser"]](groups)
    trained = [part for part in model.parameters() if part.requires_grad]
    batches = [mapped(itemgetter(step), given["batches"]) for step in range(steps)]
    *noises, judging = (mapped(itemgetter(step), given["noise"]) for step in range(steps + 1))

    def take_step(step: int, noise: Weights) -> None:
        spent, floor = step / steps, constants["final_rate"]
        fall = floor + (1 - floor) * (1 + math.cos(math.pi * spent)) / 2
        for group in optimiser.param_groups:
            group["lr"] = constants["rate"] * group["pace"] * fall
        optimiser.zero_grad()
        model(batches[step], noise, spent).backward()
        torch.nn.utils.clip_grad_norm_(trained, _LONGEST_GRADIENT)
        optimiser.step()

    @torch.no_grad()
    def loss(spent: float) -> float:
        return model(batches[0], judging, spent).item()

    def clock() -> float:
        if constants["device"] == "cpu":
            return time.process_time()
        torch.accelerator.synchronize()
        return time.perf_counter()

    before = loss(0)
    for step, noise in enumerate(noises):
        take_step(step, noise)
    answer = {"weights": sum(part.numel() for part in trained), "losses": [before, loss(1)]}
    print(json.dumps(answer), flush=True)
    for count in map(int, sys.stdin):
        started = clock()
        for step, batch in enumerate(batches[:count]):
            take_step(step, model.draw(batch))
        print((clock() - started) / count, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
