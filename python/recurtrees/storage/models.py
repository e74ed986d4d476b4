"""Saving and opening any model whose schema is registered."""

from typing import Any

from recurtrees.storage import container, format_1
from recurtrees.storage.container import FilePath
from recurtrees.storage.schema import Schema

KIND = "model"

_schemas: dict[str, Schema] = {}


def register(**schemas: Schema) -> None:
    """By the names that files call the models."""
    _schemas.update(schemas)


def save(fit: object, path: FilePath) -> None:
    name = next(name for name, schema in _schemas.items() if isinstance(fit, schema.kind))
    container.write(path, KIND, {"model": name, "fit": _schemas[name].write(fit)})


def load(path: FilePath) -> Any:
    """Open the model that `fit.save` wrote to `path`, in this release or any earlier one."""
    version, record = container.read(path, KIND)
    with container.refusing_malformed(path):
        if version == 1:
            record = format_1.upgrade(record)
        return _schemas[record["model"]].read(record["fit"])
