"""The checkpoints of a fit: where they lie, whose they are, and when they go."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from whyworld import catalogue
from whyworld.api.recordings import content_digest
from whyworld.core.errors import OutputError, SettingError
from whyworld.core.storage import provenance
from whyworld.core.storage.digests import digest
from whyworld.data.trajectories import Trajectories
from whyworld.report.text import listing, tell
from whyworld.training.checkpoints import CheckpointStore, keeping
from whyworld.training.processes import all_agree, is_first, value_of_first


def describe_fit(data: Trajectories, method: str, settings: object) -> dict[str, str]:
    """Return digests of all that a fit depends on. `settings` holds the user's other choices."""
    plug_in = provenance.contents(catalogue.outside_files(method=method))
    return {
        "data": content_digest(data),
        "settings": digest(method, settings),
        "code": digest(provenance.sources(), provenance.versions(), plug_in),
    }


def check_all_share(fit: dict[str, str]) -> None:
    """Refuse to go on unless every process describes the same fit."""
    if differences := [name for name, value in fit.items() if not all_agree(value)]:
        raise SettingError(
            f"The processes differ in their {listing(differences)}. Give each the same command, "
            "recordings and installation."
        )


@contextmanager
def checkpointing(output: Path | None, fit: dict[str, str], resume: bool) -> Iterator[None]:
    """Keep checkpoints beside `output` during the block, and remove them after it.

    The block ends by writing `output`. Only the first process touches the folder.
    """
    store = None
    if output is not None and is_first():
        # Hidden, since a model may lie in the folder of its recordings.
        store = CheckpointStore(output.with_name(f".{output.name}.checkpoint"), fit, resume=resume)
    folder, differences = value_of_first(
        (None, None) if store is None else (str(store.folder), store.differences())
    )
    if resume and differences:
        raise SettingError(
            f"The checkpoint {folder} is of a fit with other {listing(differences)}. "
            "Run that fit as it was, or leave out --resume to start afresh."
        )
    if resume:
        absent = "There is no checkpoint to resume from, so the fit starts at the beginning."
        tell(absent if differences is None else f"Resuming from {folder}.")
    elif differences == []:
        tell("This fit was started before. To go on from there, stop it and add --resume.")
    try:
        with keeping(store):
            yield
    except KeyboardInterrupt:
        if store is not None:
            tell("Interrupted. To go on, run the same fit with --resume.")
        raise
    except OutputError:
        if store is not None and store.differences() == []:
            tell("The checkpoint is kept. Once the model can be written, add --resume.")
        raise
    if store is not None:
        store.remove()
