"""A file from which an interrupted fit resumes."""

from collections.abc import Sequence
from dataclasses import astuple
from os import PathLike
from pathlib import Path

from recurtrees import _native
from recurtrees._base.errors import DataError
from recurtrees._base.fingerprint import fingerprint
from recurtrees.bart.chains import Chain
from recurtrees.bart.plan import Plan
from recurtrees.bart.settings import Settings
from recurtrees.storage import container

KIND = "checkpoint"


class Checkpoint:
    def __init__(
        self, path: str | PathLike[str], plan: Plan, settings: Sequence[tuple[Settings, int]]
    ) -> None:
        if not isinstance(path, str | PathLike):
            raise DataError(f"`checkpoint` must be a file name, not {type(path).__name__}.")
        self.path = Path(path).expanduser()
        self.identity = {
            "data": fingerprint(plan.cohorts),
            "settings": fingerprint((repr(settings), astuple(plan.layout))),
            "sampler version": _native.SAMPLER_VERSION,
        }
        self.chains: dict[str, list[Chain]] = {}
        if self.path.exists():
            self._resume()

    def _resume(self) -> None:
        stored = container.read(self.path, KIND).record
        for part, value in self.identity.items():
            if stored["identity"][part] != value:
                raise DataError(
                    f"The checkpoint {self.path} comes from a fit with other {part}. "
                    "Delete it, or give another path, to start afresh."
                )
        self.chains = {
            key: [Chain(**x) for x in chains] for key, chains in stored["chains"].items()
        }

    def save(self, model: str, chains: list[Chain]) -> None:
        self.chains[model] = chains
        plain = {key: list(map(vars, chains)) for key, chains in self.chains.items()}
        container.write(self.path, KIND, {"identity": self.identity, "chains": plain})
