"""Each part of an input is converted by one process, which hands the result to the others."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from whyworld.core.errors import DataError, SettingError, WhyworldError
from whyworld.data.long.cache import Cache, Entry, Shard, key_of, user_folder, wait_until_settled

_BYTES_AT_ONCE = 2**24 - 1


class Company(NamedTuple):
    """The processes that read one input together. All make the same calls in the same order."""

    rank: int = 0
    size: int = 1
    send: Callable[[bytes, int], bytes] = lambda content, sender: content
    """Gives everyone the content that the sender has."""
    agree: Callable[[object], bool] = lambda value: True


ALONE = Company()
_company = ContextVar("company", default=ALONE)
current_company = _company.get


@contextmanager
def reading_in(company: Company) -> Iterator[None]:
    token = _company.set(company)
    try:
        yield
    finally:
        _company.reset(token)


class Part(NamedTuple):
    turn: int
    """Processes take turns."""
    files: Sequence[Path]
    settings: object
    """All else that the shards depend on, as `repr` shows it."""
    convert: Callable[[], Iterable[Shard]]


class Shares(NamedTuple):
    cache: Cache
    company: Company
    lasting: bool
    """Whether later commands will find the cache."""

    def prepare(self, parts: Iterable[Part]) -> None:
        """Convert one's own, so that nobody waits for another's turn. `fetch` tells of faults."""
        for part in parts if self.company.size > 1 else ():
            if part.turn % self.company.size == self.company.rank:
                with suppress(WhyworldError, OSError):
                    self._converted(part)

    def fetch(self, part: Part) -> Entry:
        if self.company.size == 1:
            return self._converted(part)
        owner, said = part.turn % self.company.size, {}
        if owner == self.company.rank:
            try:
                entry = self._converted(part)
                sizes = {name: (entry.folder / name).stat().st_size for name in entry.files}
                said = {"key": entry.folder.name, "sizes": sizes}
            except WhyworldError as error:
                said = {"fault": str(error), "of settings": isinstance(error, SettingError)}
            except OSError as error:
                said = {"fault": f"{part.files[0]} cannot be read: {error.strerror}. Check it."}
        said = json.loads(self.company.send(json.dumps(said).encode(), owner))
        if "fault" in said:
            raise (SettingError if said.get("of settings") else DataError)(said["fault"])
        # Under the owner's key, since a file of the same name on this machine may be another.
        key = said["key"]
        if not self.company.agree(is_here := self.cache.find(key) is not None):
            self._hand_over(key, said["sizes"], owner, is_here)
        if (entry := self.cache.find(key)) is None:
            raise self.cache.refusal("what was put there is gone")
        return entry

    def _converted(self, part: Part) -> Entry:
        key = key_of(part.files, part.settings)
        if (entry := self.cache.find(key)) is not None:
            return entry
        if self.lasting:
            wait_until_settled(part.files)
        return self.cache.keep(key, part.convert())

    def _hand_over(self, key: str, sizes: dict[str, int], owner: int, is_here: bool) -> None:
        with ExitStack() as stack:
            folder = self.cache.folder / key
            folder = folder if is_here else stack.enter_context(self.cache.new_entry(key))
            for name, size in sizes.items():
                with self.cache.writing(), (folder / name).open("rb" if is_here else "wb") as file:
                    for _ in range(0, size, _BYTES_AT_ONCE):
                        own = file.read(_BYTES_AT_ONCE) if owner == self.company.rank else b""
                        content = self.company.send(own, owner)
                        if not is_here:
                            file.write(content)


@contextmanager
def sharing(is_large: bool) -> Iterator[Shares | None]:
    """None where one process reads a small input, which then goes through no cache."""
    company = current_company()
    if is_large:
        cache = Cache(user_folder())
        try:
            yield Shares(cache, company, True)
        finally:
            cache.trim()
    elif company.size > 1:
        with tempfile.TemporaryDirectory(prefix="whyworld-") as folder:
            yield Shares(Cache(Path(folder)), company, False)
    else:
        yield None
