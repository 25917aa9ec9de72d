"""The fingers, their controller, the bowl and the cube, in MuJoCo."""

from itertools import combinations, product
from typing import Any, NamedTuple

import mujoco as _mujoco
import numpy as np
from jaxtyping import Bool, Float

from whyworld.worlds.trifinger import scene
from whyworld.worlds.trifinger.scene import FINGERS, HandState

mujoco: Any = _mujoco  # Its bindings come without type stubs.

STEP = 0.1
LOWEST = np.tile([-1.57, -1.2, -3.0], FINGERS)
HIGHEST = np.tile([1.0, 1.57, 3.0], FINGERS)
_JOINTS = len(LOWEST)
_SUB_STEPS = 25
_MOTION_SUB_STEPS = 10
_GAIN, _RATE_GAINS, _DAMPING, _MOST_TORQUE = 10, (0.1, 0.3, 0.001), (0.08, 0.08, 0.04), 0.36
_LINK, _TIP = 0.16, 0.05
_CUBE_MASS = 0.02
# Not published: chosen to give the published spread of the angles and rate of contact.
_MASSES = (0.07, 0.035, 0.01)
_MOTOR_MASS, _MOTOR_AT = 0.1, "-0.035 0.025 0"
_ROTOR_INERTIAS = (0.003, 0.003, 0.0005)
_OUTWARDS, _SIDEWAYS = 0.05, 0.05
_FINGER_FRICTION = 0.1
# The solver's contacts degenerate at no friction at all.
_LEAST_FRICTION = 1e-3
_WALL_FACETS = 24

_PARTS = ("upper", "lower", "tip")
_LINKS = [f"{part}{finger}" for finger in range(FINGERS) for part in _PARTS]
_WALLS = [f"wall{facet}" for facet in range(_WALL_FACETS)]
_SURFACE_OF = {"floor": 0, "cube": 2} | dict.fromkeys(_WALLS, 1) | dict.fromkeys(_LINKS, 3)


class Contacts(NamedTuple):
    """These are the contacts of each link with the cube, in one step."""

    at_first: Bool[np.ndarray, "finger part"]
    ever: Bool[np.ndarray, "finger part"]


class Robot:
    """The robot is a MuJoCo simulation of the fingers, the bowl and the cube."""

    def __init__(self) -> None:
        self._model = model = mujoco.MjModel.from_xml_string(_description())
        self._data = mujoco.MjData(model)
        self._links = np.array([model.geom(name).id for name in _LINKS])
        self._half_lengths = model.geom_size[self._links, 1, None, None] * np.array([[-1], [1]])
        self._cube = model.geom("cube").id
        self._rubbing = [
            np.array([_SURFACE_OF[model.geom(at).name] for at in side])
            for side in (model.pair_geom1, model.pair_geom2)
        ]
        self._contacts = np.zeros((_SUB_STEPS, len(_LINKS)))
        self._earlier_cube = np.zeros((4, 3))

    @property
    def joints(self) -> Float[np.ndarray, " joint"]:
        return self._data.qpos[:_JOINTS].copy()

    def reset(self) -> None:
        """Put everything back where it starts."""
        mujoco.mj_resetData(self._model, self._data)

    def place_cube(self, distance: float, bearing: float, yaw: float) -> None:
        """Put the cube at rest on the floor."""
        position = distance * np.cos(bearing), distance * np.sin(bearing), scene.CUBE_EDGE / 2
        self._data.qpos[_JOINTS:] = *position, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)
        self._data.qvel[_JOINTS:] = 0
        mujoco.mj_forward(self._model, self._data)
        self._earlier_cube = self._cube_pose()

    def holds_cube(self) -> bool:
        """Return whether a finger is in contact with the cube, or inside it."""
        mujoco.mj_forward(self._model, self._data)
        return bool(self._data.sensordata.any())

    def step(
        self, targets: Float[np.ndarray, " joint"], surfaces: Float[np.ndarray, " surface"]
    ) -> Contacts:
        """Drive the joints towards `targets` for one frame, and return the contacts."""
        model, data = self._model, self._data
        floor, wall, cube = 1 - surfaces[[scene.FLOOR, scene.WALL, scene.CUBE]]
        frictions = np.array([0.3 * floor, 0.1 + 0.4 * wall, 0.05 + 0.25 * cube, _FINGER_FRICTION])
        # A contact's friction is the product of its surfaces', as in the original's engine.
        friction = frictions[self._rubbing[0]] * frictions[self._rubbing[1]]
        model.pair_friction[:, :2] = np.maximum(friction, _LEAST_FRICTION)[:, None]
        data.ctrl[:_JOINTS] = targets
        sensors = data.sensordata
        for sub_step in range(_SUB_STEPS):
            # This leaves the poses and the contacts of the moment before it.
            mujoco.mj_step(model, data)
            self._contacts[sub_step] = sensors
            if sub_step == _SUB_STEPS - _MOTION_SUB_STEPS:
                self._earlier_cube = self._cube_pose()
        touching = self._contacts.reshape(_SUB_STEPS, FINGERS, -1) > 0
        return Contacts(touching[0], touching.max(axis=0))

    def state(self, surfaces: Float[np.ndarray, " surface"]) -> HandState:
        """Return all that the cameras need to draw this moment."""
        data = self._data
        mujoco.mj_kinematics(self._model, data)
        centres, axes = data.geom_xpos[self._links, None], data.geom_xmat[self._links, None, 2::3]
        speed = np.asarray(np.linalg.norm(data.qvel[_JOINTS : _JOINTS + 3]))
        links = centres + self._half_lengths * axes
        return HandState(surfaces, self.joints, links, self._cube_pose(), self._earlier_cube, speed)

    def _cube_pose(self) -> Float[np.ndarray, "4 3"]:
        data = self._data
        return np.vstack([data.geom_xpos[self._cube], data.geom_xmat[self._cube].reshape(3, 3).T])


def _description() -> str:
    across_fingers = [(a, b) for a, b in combinations(_LINKS, 2) if a[-1] != b[-1]]
    tips = _LINKS[2::3]
    pairs = [*product(["cube"], ["floor", *_WALLS, *_LINKS]), *product(tips, ["floor", *_WALLS])]
    contacts = [f'<pair geom1="{a}" geom2="{b}"/>' for a, b in pairs + across_fingers]
    sensors = [f'<contact geom1="{link}" geom2="cube" data="found"/>' for link in _LINKS]
    # The torque is capped twice: before the extra damping by the motor, and after it by the joint.
    motors = [
        f'<position joint="joint{at}" kp="{_GAIN}" kv="{_RATE_GAINS[at % 3]}" '
        f'forcerange="{-_MOST_TORQUE} {_MOST_TORQUE}"/>'
        for at in range(_JOINTS)
    ]
    motors += [f'<velocity joint="joint{at}" kv="{_DAMPING[at % 3]}"/>' for at in range(_JOINTS)]
    half = scene.CUBE_EDGE / 2
    return f"""
    <mujoco>
      <compiler angle="radian"/>
      <option timestep="{STEP / _SUB_STEPS}" tolerance="1e-6"><flag island="disable"/></option>
      <default>
        <geom contype="0" conaffinity="0"/>
        <pair solref="0.01 1"/>
        <joint actuatorfrcrange="{-_MOST_TORQUE} {_MOST_TORQUE}"/>
      </default>
      <worldbody>
        <geom name="floor" type="plane" size="0 0 1"/>
        {"".join(map(_wall, range(_WALL_FACETS)))}
        {"".join(map(_finger, range(FINGERS)))}
        <body pos="0 0 {half}">
          <freejoint/>
          <geom name="cube" type="box" size="{half} {half} {half}" mass="{_CUBE_MASS}"/>
        </body>
      </worldbody>
      <contact>{"".join(contacts)}</contact>
      <actuator>{"".join(motors)}</actuator>
      <sensor>{"".join(sensors)}</sensor>
    </mujoco>"""


def _wall(facet: int) -> str:
    """A bowl's inside is convex, so planes can bound it, and nothing tunnels through a plane."""
    x, y = np.cos(angle := 2 * np.pi * facet / _WALL_FACETS), np.sin(angle)
    return (
        f'<geom name="{_WALLS[facet]}" type="plane" size="0 0 1" zaxis="{-x} {-y} {scene.FLARE}" '
        f'pos="{scene.FLOOR_RADIUS * x} {scene.FLOOR_RADIUS * y} 0"/>'
    )


def _finger(finger: int) -> str:
    """Its x axis points outwards. The first joint swings it sideways, and the others bend it."""

    def joint(number: int, axis: str) -> str:
        return (
            f'<joint name="joint{3 * finger + number}" axis="{axis}" '
            f'range="{LOWEST[number]} {HIGHEST[number]}" armature="{_ROTOR_INERTIAS[number]}"/>'
        )

    def link(part: int, ends: str) -> str:
        return (
            f'<geom name="{_PARTS[part]}{finger}" type="capsule" fromto="{ends}" '
            f'size="{scene.LINK_RADII[part]}" mass="{_MASSES[part]}"/>'
        )

    return f"""
    <body pos="0 0 {scene.HEIGHT}" euler="0 0 {scene.BEARINGS[finger]}">
      {joint(0, "1 0 0")}
      <inertial pos="0 0 0" mass="0.1" diaginertia="1e-5 1e-5 1e-5"/>
      <body pos="{_OUTWARDS} 0 0">
        {joint(1, "0 -1 0")}
        <geom size="0.01" pos="{_MOTOR_AT}" mass="{_MOTOR_MASS}"/>
        {link(0, f"0 {_SIDEWAYS / 2} 0 0 {_SIDEWAYS} {-_LINK}")}
        <body pos="0 {_SIDEWAYS} {-_LINK}">
          {joint(2, "0 -1 0")}
          {link(1, f"0 0 0 0 0 {_TIP - _LINK}")}
          {link(2, f"0 0 {_TIP - _LINK} 0 0 {-_LINK}")}
        </body>
      </body>
    </body>"""
