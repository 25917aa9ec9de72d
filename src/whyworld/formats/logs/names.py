"""What the channels of logs are called."""

import re


def dotted(name: str) -> str:
    """Return `q[0]` as `q.0`, like any other list, since brackets would be taken for a glob."""
    return re.sub(r"\[(\d+)]", r".\1", name)


def numbered_instance(topic: str, instance: object) -> str:
    """Return the name of one of several like sensors. The first's does not depend on the others."""
    return topic if instance == 0 else f"{topic}_{instance}"
