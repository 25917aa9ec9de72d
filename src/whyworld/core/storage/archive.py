"""Named arrays and a JSON manifest in one safetensors file, under one hash."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from whyworld.core.errors import ModelFileError
from whyworld.core.storage.files import MODEL_SUFFIX, replacing

FORMAT_VERSION = 4
# One key only: safetensors writes several in a different order each time.
_METADATA_KEY = "whyworld"


def write_archive(
    path: Path, arrays: Mapping[str, np.ndarray], manifest: Mapping[str, Any]
) -> None:
    """Write the arrays and the manifest to one file, whole or not at all."""
    # safetensors scrambles a transposed array without complaint.
    arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
    content = {**manifest, "format": FORMAT_VERSION}
    metadata = {_METADATA_KEY: json.dumps({**content, "hash": _hash(arrays, content)})}
    with replacing(path) as file:
        file.write(safetensors.numpy.save(arrays, metadata))


def read_archive(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the arrays and the manifest that `write_archive` was given, with its `format`."""
    try:
        if not path.is_file():
            raise ModelFileError(f"There is no model file {path}. `whyworld fit` makes one.")
        path.open("rb").close()  # safetensors would call a file that may not be read absent.
        with safetensors.safe_open(path, framework="numpy") as file:
            content = _manifest(path, file.metadata() or {})
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise ModelFileError(
            f"Cannot read {path}: {error.strerror or error}. Check its permissions."
        ) from None
    except (safetensors.SafetensorError, ValueError, TypeError, AttributeError, RecursionError):
        if path.suffix.lower() != MODEL_SUFFIX:
            raise _not_a_model(path) from None
        raise _damaged(path, "it is cut short or unreadable") from None
    if content.pop("hash", None) != _hash(arrays, content):
        raise _damaged(path, "its contents do not match their hash")
    return arrays, content


def _damaged(path: Path, reason: str) -> ModelFileError:
    return ModelFileError(
        f"The model file {path} is damaged: {reason}. Restore it from a copy, or fit it again."
    )


def _manifest(path: Path, metadata: Mapping[str, str]) -> dict[str, Any]:
    if _METADATA_KEY not in metadata:
        raise _not_a_model(path)
    content = json.loads(metadata[_METADATA_KEY])
    if content.get("format") > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has model format {content['format']}, from a newer whyworld. This one reads "
            f"formats up to {FORMAT_VERSION}. Upgrade whyworld."
        )
    return content


def _not_a_model(path: Path) -> ModelFileError:
    return ModelFileError(
        f"{path} is not a whyworld model. Give the {MODEL_SUFFIX} file that `fit` or `adapt` wrote."
    )


def _hash(arrays: Mapping[str, np.ndarray], content: Mapping[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
