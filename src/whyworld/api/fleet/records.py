"""What a fleet's folder keeps of each machine, so that a rerun can skip it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whyworld.api.fleet.jobs import Verb
from whyworld.api.fleet.names import file_stem
from whyworld.core.storage.files import replacing


@dataclass(frozen=True)
class Records:
    """Records are one verb's results, each with a digest of all that it depends on."""

    folder: Path
    verb: Verb

    def result(self, machine: str, key: str) -> dict[str, Any] | None:
        """Return the machine's result, unless it is absent, damaged or of something else."""
        record = _read(self._path(machine))
        return record.get("result") if record.get("digest") == key else None

    def keep(self, machine: str, key: str, result: dict[str, Any]) -> None:
        """Write the machine's result, whole or not at all."""
        record = {"machine": machine, "digest": key, "result": result}
        with replacing(self._path(machine)) as file:
            file.write(f"{json.dumps(record, indent=1)}\n".encode())

    def machines(self) -> list[str]:
        """Return the names of the machines that have a record."""
        names = (_read(path).get("machine") for path in self.folder.glob(f"*.{self.verb}.json"))
        return [name for name in names if isinstance(name, str)]

    def _path(self, machine: str) -> Path:
        return self.folder / f"{file_stem(machine)}.{self.verb}.json"


def _read(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if isinstance(record := json.loads(path.read_bytes()), dict):
            return record
    return {}
