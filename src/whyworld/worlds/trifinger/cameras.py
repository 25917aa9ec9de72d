"""Three cameras, as a small ray caster that needs no display and no graphics library.

A ray's hit is one integer, which holds its depth, then its material, then its brightness. The
nearest of several hits is then their minimum, and XLA makes a single vectorised loop of it all.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8, UInt32

from whyworld.worlds.trifinger import scene
from whyworld.worlds.trifinger.scene import FINGERS, SURFACES, HandState
from whyworld.worlds.trifinger.settings import CHANNELS

_EYES = np.array([(0.25, 0.25, 0.58), (0, -0.28, 0.58), (-0.25, 0.25, 0.5)])
_FIELD_OF_VIEW = np.radians(52)
_LIGHT = np.array([0.3, 0.2, 0.8]) / np.linalg.norm([0.3, 0.2, 0.8])
_AMBIENT = 0.55
_NO_MOTION = 127
_BATCH = 16

# A material's colour is its base plus its scalar times its gain. The last is the arm's.
_BASES = [(0.6, 0, 0), (0, 0.6, 0), (0, 0, 0.6), (0.1,) * 3, (0.5,) * 3, (0.5, 0, 0.5), (0.3,) * 3]
_GAINS = [(0, 1, 0), (0, 0, 1), (1, 0, 0), (0.45, 0.45, 0.9), (0.5,) * 3, (0, 1, 0), (0,) * 3]
_ARM = SURFACES
_LINK_MATERIALS = [material for tip in range(FINGERS) for material in (_ARM, _ARM, tip)]

_LEVELS, _MATERIAL_SHIFT, _DEPTH_SHIFT, _DEPTHS_PER_METRE = 255, 8, 11, 2**16
_MISS = 255 << 23  # Farther than any hit, and black.
_TINY = 1e-9

_Rays = Sequence[Float[Array, " ray"]]
"""Their x, y and z. Positions are measured from the camera."""
# Twice as fast where the processor has wide vectors.
_compiled = partial(jax.jit, compiler_options={"xla_cpu_prefer_vector_width": 512})


class Cameras:
    """The cameras render states by casting a ray through each pixel."""

    def __init__(self, size: int) -> None:
        self._size = size
        rays = [_rays(eye, size) for eye in _EYES]
        self._rays = [[jax.device_put(np.float32(axis)) for axis in fan] for fan in rays]
        self._backgrounds = [_background(eye, fan) for eye, fan in zip(_EYES, rays, strict=True)]

    def film(self, states: HandState) -> Iterator[UInt8[np.ndarray, "frame size size channel"]]:
        """Render red, green, blue and motion for each camera in turn, a few frames at a time."""
        axes, frames = states.speed.ndim, states.speed.size
        states = HandState(*(part.reshape(frames, *part.shape[axes:]) for part in states))
        for start in range(0, frames, _BATCH):
            # The last batch is padded, so that one compilation serves all.
            rows = np.minimum(start + np.arange(_BATCH), frames - 1)
            yield self._draw(HandState(*(part[rows] for part in states)))[: frames - start]

    def _draw(self, states: HandState) -> UInt8[np.ndarray, "frame size size channel"]:
        scalars = np.pad(states.surfaces, [(0, 0), (0, 1)])[..., None]
        colours = np.array(_BASES) + scalars * np.array(_GAINS)
        poses = np.stack([states.cube, states.earlier_cube], axis=1)
        views = []
        for eye, rays, background in zip(_EYES, self._rays, self._backgrounds, strict=True):
            hits = _trace(rays, background, _capsules(states.links - eye), _cubes(poses, eye))
            views.append(_paint(colours, *hits))
        return np.stack(views, axis=-1).view(np.uint8).reshape(-1, self._size, self._size, CHANNELS)


def _rays(eye: Float[np.ndarray, " 3"], size: int) -> Float[np.ndarray, "3 ray"]:
    """Four through each pixel, as in a picture of twice the size. The pixel runs fastest."""
    ahead = -eye / np.linalg.norm(eye)
    right = np.cross(ahead, [0, 0, 1])
    right /= np.linalg.norm(right)
    offsets = np.tan(_FIELD_OF_VIEW / 2) * ((np.arange(2 * size) + 0.5) / size - 1)
    rays = ahead + offsets[:, None] * right + offsets[:, None, None] * np.cross(ahead, right)
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    return rays.reshape(size, 2, size, 2, 3).transpose(4, 1, 3, 0, 2).reshape(3, -1)


def _background(
    eye: Float[np.ndarray, " 3"], rays: Float[np.ndarray, "3 ray"]
) -> Int[Array, " ray"]:
    """The floor and the wall, which is a slice of a cone."""
    depth, lit = -eye[2] / rays[2], np.full(rays.shape[1], _LIGHT[2])
    material = np.full(rays.shape[1], scene.FLOOR)
    cone = np.array([1, 1, -(scene.FLARE**2)])
    origin = eye + np.array([0, 0, scene.FLOOR_RADIUS / scene.FLARE])
    a, b, c = cone @ rays**2, cone * origin @ rays, cone @ origin**2
    for sign in (1, -1):
        reach = (sign * np.sqrt(np.abs(b * b - a * c)) - b) / a
        normals = cone[:, None] * (origin[:, None] + reach * rays)
        normals *= -np.sign((normals * rays).sum(axis=0)) / np.linalg.norm(normals, axis=0)
        nearer = (b * b > a * c) & (reach < depth) & (eye[2] + reach * rays[2] < scene.RIM_HEIGHT)
        depth[nearer], lit[nearer] = reach[nearer], (_LIGHT @ normals)[nearer]
        material[nearer] = scene.WALL
    outwards = np.stack([np.cos(scene.BEARINGS), np.sin(scene.BEARINGS), np.zeros(FINGERS)], -1)
    ends = np.array(scene.SHOULDER_SPAN)[:, None] * outwards[:, None] + [0, 0, scene.HEIGHT]
    return _with_shoulders(list(rays), depth, material, lit, _capsules(ends - eye))


@jax.jit
def _with_shoulders(
    rays: _Rays,
    depth: Float[Array, " ray"],
    material: Int[Array, " ray"],
    lit: Float[Array, " ray"],
    shoulders: Float[Array, "finger 9"],
) -> Int[Array, " ray"]:
    hits = _hit(True, depth, material, lit)
    for shoulder in shoulders:
        hits = jnp.minimum(hits, _hit_capsule(rays, shoulder, scene.SHOULDER_RADIUS, _ARM))
    return hits


def _capsules(ends: Float[np.ndarray, "*batch end=2 3"]) -> Float[np.ndarray, "*batch 9"]:
    """Where the axis passes nearest the camera, its direction, both ends along it, and how far."""
    axis = ends[..., 1, :] - ends[..., 0, :]
    axis /= np.linalg.norm(axis, axis=-1, keepdims=True)
    span = (ends * axis[..., None, :]).sum(axis=-1)
    foot = ends[..., 0, :] - span[..., :1] * axis
    return np.concatenate([foot, axis, span, (foot**2).sum(axis=-1, keepdims=True)], axis=-1)


def _cubes(
    poses: Float[np.ndarray, "*batch 4 3"], eye: Float[np.ndarray, " 3"]
) -> Float[np.ndarray, "*batch axis=3 5"]:
    """Per axis: its direction, the centre along it, and the light on the face that is seen."""
    axes, centres = poses[..., 1:, :], poses[..., :1, :] - eye
    along = (axes * centres).sum(axis=-1, keepdims=True)
    return np.concatenate([axes, along, -np.sign(along) * (axes @ _LIGHT)[..., None]], axis=-1)


@_compiled
def _trace(
    rays: _Rays,
    background: Int[Array, " ray"],
    links: Float[Array, "frame link 9"],
    cubes: Float[Array, "frame moment=2 axis=3 5"],
) -> tuple[Int[Array, "frame ray"], Int[Array, "frame ray"]]:
    """Each ray's hit, and how much its brightness has changed if the cube is there alone."""

    def frame(shapes: tuple[Array, Array]) -> tuple[Array, Array]:
        cube, earlier = (_hit_cube(rays, cube) for cube in shapes[1])
        hits = jnp.minimum(background, cube)
        for link in zip(shapes[0], scene.LINK_RADII * FINGERS, _LINK_MATERIALS, strict=True):
            hits = jnp.minimum(hits, _hit_capsule(rays, *link))
        return hits, (cube & _LEVELS) - (earlier & _LEVELS)

    return jax.lax.map(frame, (links, cubes))


@_compiled
@jax.vmap
def _paint(
    colours: Float[Array, "material 3"], hits: Int[Array, " ray"], change: Int[Array, " ray"]
) -> UInt32[Array, " pixel"]:
    """The mean of each pixel's four rays, with a byte per channel, red the lowest."""
    quarters = jnp.split(hits, 4)
    sums = [sum(_shaded(quarter, channel) for quarter in quarters) for channel in colours.T]
    sums.append(sum(jnp.split(change, 4)) * colours[scene.CUBE].mean() / 2 + 4 * _NO_MOTION)
    levels = (jnp.asarray(total / 4 + 0.5).astype(jnp.int32) for total in sums)
    return jnp.asarray(sum(level << 8 * at for at, level in enumerate(levels))).astype(jnp.uint32)


def _shaded(hits: Int[Array, " ray"], channel: Float[Array, " material"]) -> Float[Array, " ray"]:
    materials, colour = (hits & (1 << _DEPTH_SHIFT) - 1) >> _MATERIAL_SHIFT, channel[_ARM]
    for material in range(SURFACES):
        colour = jnp.where(materials == material, channel[material], colour)
    return colour * (hits & _LEVELS)


def _hit(
    found: Array | bool, depth: Float[Array, " ray"], material: Array | int, lit: Array
) -> Int[Array, " ray"]:
    """`lit` is the cosine between the surface's normal and the light."""
    brightness = _LEVELS * (_AMBIENT + (1 - _AMBIENT) * jnp.clip(lit, 0, 1))
    far = (depth * _DEPTHS_PER_METRE).astype(jnp.int32) << _DEPTH_SHIFT
    return jnp.where(found, far | material << _MATERIAL_SHIFT | brightness.astype(jnp.int32), _MISS)


def _dot(first: _Rays | Array, other: Array | np.ndarray) -> Float[Array, " *ray"]:
    """Written out, since a matrix product would split the loop."""
    return first[0] * other[0] + first[1] * other[1] + first[2] * other[2]


def _hit_capsule(
    rays: _Rays, capsule: Float[Array, " 9"], radius: float, material: int
) -> Int[Array, " ray"]:
    """The hit on the endless cylinder says which of the capsule's spheres the ray meets."""
    foot, axis, (start, end, distance2) = capsule[:3], capsule[3:6], capsule[6:]
    towards, along = _dot(rays, foot), _dot(rays, axis)
    across, outside = 1 - along**2 + _TINY, distance2 - radius**2
    reach = (towards - jnp.sqrt(jnp.maximum(towards**2 - across * outside, 0))) / across
    centre = jnp.clip(reach * along, start, end)
    middle = towards + centre * along
    chord2 = middle**2 - outside - centre**2
    depth = middle - jnp.sqrt(jnp.maximum(chord2, 0))
    lit = depth * _dot(rays, _LIGHT) - _dot(foot, _LIGHT) - centre * _dot(axis, _LIGHT)
    return _hit(chord2 > 0, depth, material, lit / radius)


def _hit_cube(rays: _Rays, cube: Float[Array, "axis=3 5"]) -> Int[Array, " ray"]:
    """A ray is inside from its last entry between two opposite faces until its first exit."""
    entry, leaving, lit = jnp.zeros(()), jnp.full((), jnp.inf), jnp.zeros(())
    for axis in cube:
        slowness = 1 / (_dot(rays, axis) + _TINY)
        middle, half = axis[3] * slowness, scene.CUBE_EDGE / 2 * jnp.abs(slowness)
        lit = jnp.where(middle - half > entry, axis[4], lit)
        entry, leaving = jnp.maximum(entry, middle - half), jnp.minimum(leaving, middle + half)
    return _hit(entry < leaving, entry, scene.CUBE, lit)
