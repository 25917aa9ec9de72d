"""Simulated bodies on film: 24 clips to fit, 10 healthy ones, and 5 with a fault."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.resources import files
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

_TRAINING, _HEALTHY, _FAULTY, _FRAMES = 24, 10, 5, 150
Step = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A frame, the action that follows it, and the true state."""


class Clips(NamedTuple):
    frames: UInt8[np.ndarray, "clip frame height width 3"]
    actions: Float[np.ndarray, "clip frame action"]
    states: Float[np.ndarray, "clip frame true"]

    @classmethod
    def of(cls, film: Callable[[], Iterable[Step]], count: int) -> Self:
        clips = ([*map(np.array, zip(*film(), strict=True))] for _ in range(count))
        return cls(*map(np.array, zip(*clips, strict=True)))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {"observations": self.frames, "actions": self.actions[:, :-1]}


class Scene(NamedTuple):
    training: Clips
    healthy: Clips
    faulty: Clips | None
    driven: tuple[int, ...]
    """The true variable that each action drives."""


def _scene(
    film: Callable[[], Iterable[Step]],
    driven: Iterable[int],
    spoil: Callable[[], Any] | None,
    clips: int = _HEALTHY,
) -> Scene:
    training, healthy = Clips.of(film, _TRAINING), Clips.of(film, clips)
    if spoil is None:
        return Scene(training, healthy, None, tuple(driven))
    spoil()
    return Scene(training, healthy, Clips.of(film, _FAULTY), tuple(driven))


def reacher(random: np.random.Generator, clips: int = _HEALTHY) -> Scene:
    """Gymnasium's arm from above, at 64 pixels, with so many healthy clips."""
    model = (files("gymnasium") / "envs/mujoco/assets/reacher.xml").read_text()
    return _jointed(model, range(2), 64, 0.62, random, clips)


def three_links(random: np.random.Generator) -> Scene:
    """An arm of one colour, at 96 pixels."""
    return _jointed(_chain(3, is_free=False), range(3), 96, 0.85, random)


def five_links(random: np.random.Generator) -> Scene:
    """A free chain, which the camera follows over a plain floor. A white head shows its front."""
    return _jointed(_chain(5, is_free=True), range(3, 7), 96, 0.8, random)


def _chain(links: int, *, is_free: bool) -> str:
    slides = '<joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 1 0"/>' * is_free
    head = '<geom size=".016" rgba="1 1 1 1" contype="0"/>' * is_free
    bodies = "".join(
        f'<body pos="{0.1 * (at > 0)} 0 0">{(slides + head) * (at == 0)}'
        f'<joint name="j{at}" axis="0 0 1" damping="1" armature="1"/>'
        '<geom type="capsule" fromto="0 0 0 .1 0 0" size=".012" rgba=".8 .5 .2 1" contype="0"/>'
        for at in range(links)
    )
    motors = "".join(f'<motor joint="j{at}" gear="100"/>' for at in range(is_free, links))
    return (
        '<mujoco><option timestep=".01" gravity="0 0 0"/><worldbody><light pos="0 0 2"/>'
        '<geom type="plane" pos="0 0 -.03" size="3 3 .1" rgba=".3 .4 .5 1" conaffinity="0"/>'
        f"{bodies}{'</body>' * links}</worldbody><actuator>{motors}</actuator></mujoco>"
    )


def _jointed(
    xml: str,
    joints: range,
    side: int,
    distance: float,
    random: np.random.Generator,
    clips: int = _HEALTHY,
) -> Scene:
    """Smooth random torques, and weak springs. The fault is three times the last damping."""
    if sys.platform == "linux" and "DISPLAY" not in os.environ:
        # MuJoCo reads this when it is imported, and its default needs a window.
        os.environ.setdefault("MUJOCO_GL", "egl")
    import mujoco as module

    mujoco: Any = module
    model = mujoco.MjModel.from_xml_string(xml)
    quality, data, camera = model.vis.quality, mujoco.MjData(model), mujoco.MjvCamera()
    quality.offsamples, quality.shadowsize = 0, 0
    quality.numslices, quality.numstacks, quality.numquads = 10, 6, 1
    camera.distance, camera.elevation, camera.azimuth = distance, -90, 90
    # A shoulder may point anywhere, and has no spring.
    bends, is_free = np.array(joints) > 0, joints.start > 0

    def film(renderer: Any) -> Iterator[Step]:
        mujoco.mj_resetData(model, data)
        data.qpos[joints] = random.uniform(-1, 1, len(joints)) * np.where(bends, 4 / len(joints), 3)
        torque = np.zeros(len(joints))
        for _ in range(_FRAMES):
            mujoco.mj_forward(model, data)
            camera.lookat[:] = is_free * data.subtree_com[1]
            renderer.update_scene(data, camera)
            torque, angles = random.normal(0.7 * torque, 0.06), data.qpos[joints]
            data.ctrl[:] = torque - 0.02 * bends * angles
            yield _shrunk(renderer.render(), side, side), data.ctrl.copy(), angles
            mujoco.mj_step(model, data, 2)

    def spoil() -> None:
        model.dof_damping[joints[-1]] *= 3

    with mujoco.Renderer(model, 2 * side, 2 * side) as renderer:
        return _scene(partial(film, renderer), range(len(joints)), spoil, clips)


def cartpole(random: np.random.Generator) -> Scene:
    """A noisy controller takes the cart to and fro. The fault is a motor 40% weaker."""
    import gymnasium

    from whyworld.worlds.gym.camera import RENDER_MODE, headless

    env: Any = gymnasium.make("CartPole-v1", render_mode=RENDER_MODE).unwrapped
    env.theta_threshold_radians = np.inf

    def balanced() -> tuple[np.ndarray, np.ndarray]:
        env.reset()
        env.state, states, pushes = random.uniform(-1, 1, 4) * [1, 0, 0.1, 0], [], []
        for goal in random.uniform(-1.5, 1.5, _FRAMES // 30).repeat(30):
            states.append(np.array(env.state))
            lean = np.dot([0.6, 0.7, 6, 1.2], states[-1] - [goal, 0, 0, 0])
            pushes.append(int(lean + random.normal(0, 0.6) > 0))
            env.steps_beyond_terminated = None
            env.step(pushes[-1])
        in_view = np.all(np.abs(states)[:, [0, 2]] < [2.1, 0.7])
        return (np.array(states), np.array(pushes, float)) if in_view else balanced()

    def film() -> Iterator[Step]:
        for state, push in zip(*balanced(), strict=True):
            env.state = state
            yield _shrunk(env.render(), 64, 96), push[None], state[[0, 2]]

    with headless():
        return _scene(film, [0], partial(setattr, env, "force_mag", 6.0))


def twins(random: np.random.Generator) -> Scene:
    """Two equal red discs, whose paths cross."""
    rows, columns = np.mgrid[:64, :64]

    def film() -> Iterator[Step]:
        speeds, phases = random.uniform([[0.04], [0]], [[0.1], [2 * np.pi]], (2, 4))
        for places in 32 + 22 * np.sin(np.arange(_FRAMES)[:, None] * speeds + phases):
            frame = np.full((64, 64, 3), 200.0)
            for x, y in places.reshape(2, 2):
                cover = (4.5 - np.hypot(columns - x, rows - y)).clip(0, 1)[..., None]
                frame += cover * (np.array([200, 30, 30]) - frame)
            yield frame.round().astype(np.uint8), np.zeros(0), places

    return _scene(film, (), None)


def _shrunk(frame: np.ndarray, height: int, width: int) -> UInt8[np.ndarray, "height width 3"]:
    return np.asarray(Image.fromarray(frame).resize((width, height), Image.Resampling.BOX))
