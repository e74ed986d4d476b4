"""A file from which an interrupted fit resumes."""

from dataclasses import astuple
from os import PathLike
from pathlib import Path

from recurtrees import _native, storage
from recurtrees.bart.chains import Chain
from recurtrees.bart.layout import CohortArrays, Layout
from recurtrees.bart.settings import Settings
from recurtrees.errors import DataError
from recurtrees.fingerprint import fingerprint

KIND = "checkpoint"


class Checkpoint:
    def __init__(
        self, path: str | PathLike[str], cohort: CohortArrays, layout: Layout, settings: Settings
    ) -> None:
        if not isinstance(path, str | PathLike):
            raise DataError(f"`checkpoint` must be a file name, not {type(path).__name__}.")
        self.path = Path(path).expanduser()
        self.identity = {
            "data": fingerprint(cohort),
            "settings": fingerprint((astuple(settings), astuple(layout))),
            "sampler version": _native.SAMPLER_VERSION,
        }
        self.chains: dict[str, list[Chain]] = {}
        if self.path.exists():
            self._resume()

    def _resume(self) -> None:
        stored = storage.read(self.path, KIND)
        for part, value in self.identity.items():
            if stored["identity"][part] != value:
                raise DataError(
                    f"The checkpoint {self.path} comes from a fit with other {part}. "
                    "Delete it, or give another path, to start afresh."
                )
        self.chains = stored["chains"]

    def save(self, model: str, chains: list[Chain]) -> None:
        self.chains[model] = chains
        storage.write(self.path, KIND, {"identity": self.identity, "chains": self.chains})
