"""The checkpoints of a fit: where they lie, whose they are, and when they go."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from whyworld import catalogue
from whyworld.api.recordings import content_digest
from whyworld.api.text import listing, tell
from whyworld.data.trajectories import Trajectories
from whyworld.spec.errors import SettingError
from whyworld.storage import provenance
from whyworld.storage.digests import digest
from whyworld.training.journal import Journal, keeping


def describe_fit(data: Trajectories, method: str, settings: object) -> dict[str, str]:
    """`settings` is everything else that the user chose, as `digest` takes it."""
    plug_in = provenance.contents(catalogue.outside_files(method=method))
    return {
        "data": content_digest(data),
        "settings": digest(method, settings),
        "code": digest(provenance.sources(), provenance.versions(optional=False), plug_in),
    }


@contextmanager
def checkpointing(output: Path, fit: dict[str, str], resume: bool) -> Iterator[None]:
    """The block ends by writing `output`."""
    # Hidden, since a model may lie in the folder of its recordings.
    journal = Journal(output.with_name(f".{output.name}.checkpoint"), fit, resume=resume)
    differences = journal.differences()
    if resume and differences:
        raise SettingError(
            f"The checkpoint {journal.folder} is of a fit with other {listing(differences)}. "
            "Run that fit as it was, or leave out --resume to start afresh."
        )
    if resume:
        absent = "There is no checkpoint to resume from, so the fit starts at the beginning."
        tell(absent if differences is None else f"Resuming from {journal.folder}.")
    elif differences == []:
        tell("This fit was started before. To go on from there, stop it and add --resume.")
    try:
        with keeping(journal):
            yield
    except KeyboardInterrupt:
        tell("Interrupted. To go on, run the same fit with --resume.")
        raise
    journal.remove()
