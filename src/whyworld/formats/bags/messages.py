"""The values and the pictures in ROS messages."""

import dataclasses
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from whyworld.core.errors import DataError
from whyworld.data import limits
from whyworld.data.notes import listed

LONGEST_LIST = 256
PICTURES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
VELOCITIES = ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped")
_TRANSFORMS = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
_NO_SIGNALS = (
    *PICTURES,
    *(f"sensor_msgs/msg/{name}" for name in ("CameraInfo", "LaserScan", "PointCloud")),
    *(f"nav_msgs/msg/{name}" for name in ("OccupancyGrid", "Path")),
    *("builtin_interfaces/msg/Time", "std_msgs/msg/Header", "std_msgs/msg/MultiArrayLayout"),
    *("diagnostic_msgs/", "rcl_interfaces/", "rosbag2_interfaces/", "rosgraph_msgs/"),
    *("statistics_msgs/", "visualization_msgs/"),
)
# By encoding: the bytes of a pixel, and which of them are red, green and blue.
_CHANNELS = {
    "rgb8": (3, [0, 1, 2]),
    "bgr8": (3, [2, 1, 0]),
    "rgba8": (4, [0, 1, 2]),
    "bgra8": (4, [2, 1, 0]),
    "mono8": (1, [0]),
}


def is_signal(message_type: str) -> bool:
    """Tell whether messages of this type hold measurements or commands."""
    return not message_type.startswith(_NO_SIGNALS)


def stamp_of(message: Any) -> int:
    """Return the nanoseconds in a message's header, or 0 if it has none."""
    stamp = getattr(getattr(message, "header", message), "stamp", None)
    return getattr(stamp, "sec", 0) * 10**9 + getattr(stamp, "nanosec", 0)


def parts(message: Any, topic: str) -> Iterator[tuple[str, Any]]:
    """Yield a message under its topic's name, or each transform, which has a stamp of its own."""
    if message.__msgtype__ in _TRANSFORMS:
        for transform in message.transforms:
            yield f"{topic}.transforms.{transform.child_frame_id}", transform
    else:
        yield topic, message


def values(value: Any, name: str, labels: Any = None) -> Iterator[tuple[str, Any]]:
    """Yield each number and text under its path, and None for a list that is too long.

    Joints and transforms go by their names, since their order may change between messages.
    """
    if isinstance(value, float | int | str):
        yield name, value
    elif not isinstance(value, list | np.ndarray):
        labels = getattr(value, "joint_names", None) or getattr(value, "name", labels)
        for field in _fields(type(value)):
            yield from values(getattr(value, field), f"{name}.{field}", labels)
    elif len(value) > LONGEST_LIST:
        yield name, None
    elif isinstance(value, np.ndarray):
        named = isinstance(labels, list) and len(set(labels)) == len(value)
        for place, item in zip(
            labels if named else range(len(value)), value.tolist(), strict=False
        ):
            yield f"{name}.{place}", item
    elif value is not labels:
        for at, item in enumerate(value):
            yield from values(item, f"{name}.{getattr(item, 'child_frame_id', at)}", labels)


@cache
def _fields(kind: Any) -> list[str]:
    """Those with a default are the constants of the definition."""
    fields = dataclasses.fields(kind) if is_signal(kind.__msgtype__) else ()
    names = (field.name for field in fields if field.default is dataclasses.MISSING)
    return [name for name in names if not name.endswith(("covariance", "frame_id"))]


def picture(message: Any, source: str) -> np.ndarray | bytes:
    """Return the pixels of an image message, or the bytes of a compressed one."""
    if not hasattr(message, "encoding"):
        return message.data.tobytes()
    if message.encoding not in _CHANNELS:
        raise DataError(
            f"{source} has the encoding {message.encoding!r}, and only {listed(_CHANNELS)} are "
            "read. Name another camera, or convert the images."
        )
    limits.check_source_frame((message.height, message.width), source)
    depth, order = _CHANNELS[message.encoding]
    rows = message.data.reshape(message.height, message.step)[:, : depth * message.width]
    return rows.reshape(message.height, message.width, depth)[..., order]
