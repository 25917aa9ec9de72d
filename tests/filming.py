"""A puck on springs, filmed before a tiled wall. Its coil heats up, which no frame shows."""

import numpy as np
import pandas as pd
from scipy import ndimage

HEIGHT, WIDTH = 40, 48
_ROWS, _COLUMNS = np.mgrid[:HEIGHT, :WIDTH]
_TILES = np.random.default_rng(0).uniform(90, 170, (HEIGHT // 4, WIDTH // 4, 1))
WALL = ndimage.gaussian_filter(np.kron(_TILES, np.ones((4, 4, 3))), (0.7, 0.7, 0))


def as_bytes(pictures):
    return np.rint(pictures).clip(0, 255).astype(np.uint8)


def filmed(seed, count=150, push=1.0, cooling=0.2):
    """Return the frames, and a table of the pushes and the heat."""
    random, state, rows, frames = np.random.default_rng(seed), np.zeros(5), [], []
    for _ in range(count):
        place, speed, heat, action = state[:2], state[2:4], state[4], random.normal(size=2)
        distance = np.hypot(_COLUMNS - WIDTH / 2 - place[0], _ROWS - HEIGHT / 2 - place[1])
        cover = (4 - distance).clip(0, 1)[..., None]
        frames.append((1 - cover) * WALL + cover * np.array([220, 40, 30]))
        rows.append([*action, heat])
        speed = 0.8 * speed - 0.1 * place + 0.8 * push * action + random.normal(0, 0.1, 2)
        heat += 0.1 * place[0] - cooling * heat + random.normal(0, 0.03)
        state = np.r_[place + speed, speed, heat]
    return as_bytes(frames), pd.DataFrame(rows, columns=["push_x", "push_y", "heat"])


def moved(frames, shifts):
    shifts = np.broadcast_to(shifts, (len(frames), 2))
    pairs = zip(frames.astype(float), shifts, strict=True)
    return as_bytes([ndimage.shift(f, (*s, 0), order=1, mode="nearest") for f, s in pairs])


def noisy(frames, sd=5):
    return as_bytes(frames + np.random.default_rng(0).normal(0, sd, frames.shape))


def shaded(frames):
    return as_bytes(frames * (1 - 0.3 * np.exp(-(((_COLUMNS - 15) / 9) ** 2)))[..., None])
