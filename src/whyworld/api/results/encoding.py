"""The model's variables, frame by frame."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, UInt8

from whyworld.api.fitted import Fitted
from whyworld.api.results.contacts import contacts_of
from whyworld.api.results.tables import check_result, row_table, save_result, spelt, unpadded
from whyworld.api.text import counted, lines, listing
from whyworld.data.arrays.format import padded
from whyworld.data.kinds.parts import joined
from whyworld.data.trajectories import Episode, Trajectories
from whyworld.models import inference
from whyworld.models.contact import ContactPrior, contact_chances
from whyworld.models.interactions import InteractionPrior
from whyworld.spec.kinds import Labels
from whyworld.storage.files import RESULT_SUFFIXES, PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Encoding:
    variables: Float[np.ndarray, "episode time variable"]
    """In the user's units where they are columns. NaN where missing, and past an episode's end."""
    names: list[str]
    length: Int[np.ndarray, " episode"]
    files: list[str]
    interactions: UInt8[np.ndarray, "episode time-1 variable"] | None
    """1 where the action from a frame to the next touches a variable, if the model learns that."""
    _episodes: tuple[Episode, ...]
    contacts: Float[np.ndarray, "episode time-1 contact"] | None = None
    """The chance that each of the graph's contacts is active from a frame to the next."""
    contact_names: list[str] = field(default_factory=list)
    _labels: dict[str, Labels] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """A summary, without the values."""
        return {"names": self.names, "files": self.files, "length": self.length.tolist()}

    def to_frame(self) -> pd.DataFrame:
        """A line per row of the data."""
        columns = unpadded(self.variables, self.length).T
        named = [
            (name, spelt(column, self._labels.get(name)))
            for name, column in zip(self.names, columns, strict=True)
        ]
        if self.interactions is not None:
            touched = unpadded(np.pad(self.interactions, ((0, 0), (0, 1), (0, 0))), self.length).T
            named += [
                (f"{name}_touched", one) for name, one in zip(self.names, touched, strict=True)
            ]
        if self.contacts is not None:
            chances = np.pad(self.contacts, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
            named += zip(self.contact_names, unpadded(chances, self.length).T, strict=True)
        return row_table(self._episodes, {}, named)

    def save(self, path: PathLike) -> None:
        """Write an .npz or a .csv file."""
        arrays = {"variables": self.variables, "names": np.array(self.names), "length": self.length}
        if self.interactions is not None:
            arrays["interactions"] = self.interactions
        if self.contacts is not None:
            arrays |= {"contacts": self.contacts, "contact_names": np.array(self.contact_names)}
        save_result(check_result(path, RESULT_SUFFIXES, self.files), arrays, self.to_frame)

    def __str__(self) -> str:
        return lines(
            f"Encoded {counted(len(self.length), 'episode')} with "
            f"{counted(int(self.length.sum()), 'frame')} as {listing(self.names)}."
        )

    __repr__ = __str__


def encode(fitted: Fitted, data: Trajectories) -> Encoding:
    codes = inference.encode(fitted.world, fitted.series(data))
    variables, interactions = padded([one.values for one in codes]), None
    lengths = np.array([len(episode) for episode in data.episodes])
    if isinstance(fitted.world.prior, InteractionPrior):
        chances = inference.touch_chances(
            fitted.world, variables, padded([c.actions for c in codes])
        )
        inside = np.arange(1, lengths.max()) < lengths[:, None]
        interactions = ((chances[:, :-1] > 0.5) & inside[..., None]).astype(np.uint8)
    contacts = None
    if isinstance(prior := fitted.world.prior, ContactPrior):
        contacts = padded(contact_chances(prior.contacts, codes, fitted.world.clock))
    manifest, variables = fitted.manifest, fitted.units.restore(variables)
    if interactions is not None and manifest.data.labels:
        places = manifest.data.places(manifest.names).values()
        interactions = np.stack([interactions[..., own].max(axis=-1) for own in places], axis=-1)
    return Encoding(
        joined(manifest.data.wrapped(variables), manifest.names, manifest.data),
        manifest.columns,
        lengths,
        [episode.file for episode in data.episodes],
        interactions,
        data.episodes,
        contacts,
        [one["name"] for one in contacts_of(fitted)],
        manifest.data.labels,
    )
