"""Models in safetensors files. docs/training.md describes the format."""

from __future__ import annotations

import json
import warnings
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as to_bytes

from nodegrad.nn import settings
from nodegrad.nn.architectures import Rationed, architecture_of, build, can_be_built
from nodegrad.nn.layers import MLP, Layer, Neuron, layers_of
from nodegrad.nn.module import Module
from nodegrad.nn.state import fill, named_parameters
from nodegrad.support.files import PathLike, write_whole

FORMAT_VERSION = 2


def save(model: Module, path: PathLike) -> None:
    """Write the weights and the architecture. An old file is replaced whole or not at all."""
    if not isinstance(model, Module):
        raise TypeError(f"write nn.save(model, path); the model is not a {type(model).__name__}")
    metadata = {
        "library": "nodegrad",
        "format_version": str(FORMAT_VERSION),
        "architecture": json.dumps(architecture_of(model)),
    }
    if not _is_bare(model):
        metadata["settings"] = json.dumps(settings.describe(model))
    if model._columns is not None:
        metadata["columns"] = json.dumps(model._columns)
    write_whole(path, to_bytes(model.state_dict(), metadata))


def load(path: PathLike, model: Module | None = None) -> Any:
    """Read a saved model. No code from the file runs.

    So a model of your own class cannot be rebuilt from it: make one, and pass it to be filled.
    """
    version, architecture, columns, saved, state = _read(Path(path).expanduser())
    if model is None:
        if not can_be_built(architecture):
            raise ValueError(
                f"{path} holds a {architecture.get('kind')} with code of its own, which a file "
                "cannot carry: build the model, then call nn.load(path, model)"
            )
        try:
            model = build(architecture, Rationed(sum(array.size for array in state.values())))
        except (LookupError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
            raise ValueError(
                f"{path} is damaged: its architecture cannot be built ({error})"
            ) from None
    elif (
        can_be_built(architecture)
        and can_be_built(own := architecture_of(model))
        and own != architecture
    ):
        raise ValueError(f"{path} holds {architecture}, but the model is {own}")
    if saved is None and "layers" in architecture and not _is_bare(model):
        found = [{n.kind for n in layer} for layer in layers_of(model)]
        if found != [{spec["activation"] or "linear"} for spec in architecture["layers"]]:
            raise ValueError(
                f"{path} holds {architecture}, but the model's activations are {found}"
            )
    try:
        changes = settings.changes(model, saved) if saved else []
    except (LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise ValueError(f"{path} is damaged: its settings cannot be read") from None
    fill(_as_in_version_1(model, state, path) if version == "1" else named_parameters(model), state)
    settings.apply(changes)
    if columns or model._columns:
        vars(model)["_columns"] = columns
    return model


def _is_bare(model: Module) -> bool:
    """Whether it is a plain network with nothing added, which its architecture describes whole."""
    weights = model.parameters()
    return _has_nothing_added(model) and len(set(weights)) == len(weights)


def _has_nothing_added(model: Any) -> bool:
    count = len(vars(model).keys() - {"_columns", "training"})
    if type(model) is Neuron:
        return count == 4 and not callable(model.activation)
    if type(model) not in (MLP, Layer) or count != 1:
        return False
    inner: list[Any] = model.layers if type(model) is MLP else model.neurons
    alike = type(model) is MLP or len({(n.nonlin, n.activation) for n in inner}) == 1
    return alike and all(map(_has_nothing_added, inner))


def _as_in_version_1(model: Module, state: dict[str, Any], path: PathLike) -> dict[str, Any]:
    """It had the weights in helpers and sets only if the model's own `parameters` listed them."""
    named = named_parameters(model, helpers=False)
    if "other_parameters" not in state and named.pop("other_parameters", None) is not None:
        warnings.warn(
            f"{path} is of format version 1, which left out the weights in helper objects and "
            "sets. Those keep the values that they have.",
            stacklevel=3,
        )
    return named


def _read(path: Path) -> tuple[str, dict[str, Any], list[str] | None, Any, dict[str, Any]]:
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            _check_origin(path, metadata)
            architecture = dict(json.loads(metadata["architecture"]))
            columns = json.loads(metadata.get("columns", "null"))
            if columns is not None and columns != [str(name) for name in columns]:
                raise ValueError(f"{path} is damaged: its columns are not a list of names")
            state = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            saved = json.loads(metadata.get("settings", "null"))
            return metadata["format_version"], architecture, columns, saved, state
    except SafetensorError as error:
        raise ValueError(f"{path} is cut off, or is not a safetensors file ({error})") from None
    except (KeyError, TypeError, json.JSONDecodeError, RecursionError):
        raise ValueError(f"{path} is damaged: its architecture cannot be read") from None


def _check_origin(path: Path, metadata: dict[str, str]) -> None:
    if metadata.get("library") != "nodegrad":
        raise ValueError(
            f"{path} was not saved by nodegrad: to use its weights, build a model and call "
            "model.load_state_dict(safetensors.numpy.load_file(path))"
        )
    version = metadata.get("format_version", "")
    if version not in ("1", str(FORMAT_VERSION)):
        raise ValueError(
            f"{path} has format version {version!r}, newer than the {FORMAT_VERSION} that this "
            "nodegrad reads: upgrade nodegrad"
        )
