"""A job's keys, given as keyword arguments."""

import difflib
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf import json_format

from cleave._protocol import Message, message
from cleave.errors import InvalidInputError

# The share of letters that a key must have in common with a known one for that to be suggested.
_CLOSE = 2 / 3
_DEFAULT_FANOUT = 10


def _leaves(settings: Mapping[str, Any], section: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        field = section.fields_by_name.get(key)
        if field is None:
            raise _unknown(str(key), section, prefix)
        if key == "args" and value is not None:
            yield prefix + key, _checked_arguments(prefix + key, value)
        elif field.message_type is None or key in ("dataset", "by_type") or value is None:
            yield prefix + key, value
        elif isinstance(value, Mapping):
            yield from _leaves(value, field.message_type, f"{prefix}{key}.")
        elif field.message_type.name == "ModuleConfig":
            yield f"{prefix}{key}.module", value
        else:
            known = ", ".join(field.message_type.fields_by_name)
            raise InvalidInputError(
                f"{prefix}{key} is {value!r}; it must be a dict with keys from: {known}"
            )


def _checked_arguments(key: str, given: Any) -> Any:
    """A module's arguments, as plain values."""
    if not isinstance(given, Mapping) or not all(str(name).isidentifier() for name in given):
        raise InvalidInputError(
            f"{key} is {given!r}; it must be a dict of keyword arguments, such as {{'heads': 4}}"
        )
    try:
        return json.loads(json.dumps(given, default=_plain, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InvalidInputError(
            f"{key} may hold only finite numbers, text, booleans, None, lists and dicts: {error}"
        ) from None


def _homes(key: str, section: Any) -> Iterator[str]:
    """The dotted keys under `section` that end in `key`."""
    for home in section.fields:
        if home.message_type and home.name not in ("dataset", "by_type"):
            if key in home.message_type.fields_by_name:
                yield f"{home.name}.{key}"
            yield from (f"{home.name}.{inner}" for inner in _homes(key, home.message_type))


def _unknown(key: str, section: Any, prefix: str) -> InvalidInputError:
    known = list(section.fields_by_name)
    close = difflib.get_close_matches(key.lower(), known, n=1, cutoff=_CLOSE)
    meant = [*_homes(key, message("JobConfig").DESCRIPTOR), *(prefix + name for name in close)]
    advice = f"did you mean '{meant[0]}'?" if meant else f"the keys here are: {', '.join(known)}"
    return InvalidInputError(f"unknown key '{prefix}{key}'; {advice}")


def flatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted key. Refuses one that is unknown."""
    return dict(_leaves(settings, message("JobConfig").DESCRIPTOR, ""))


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InvalidInputError(f"{value!r} cannot be the value of a job's key")


def to_yaml(value: Any) -> str:
    return json.dumps(value, default=_plain, ensure_ascii=False)


def to_flags(flat: Mapping[str, Any]) -> list[str]:
    """A module's arguments override a file's one by one, as other keys do."""
    flags = []
    for key, value in flat.items():
        if key.endswith(".args") and value:
            flags += [f"--set={key}.{name}={to_yaml(item)}" for name, item in value.items()]
        else:
            flags.append(f"--set={key}={to_yaml(value)}")
    return flags


def _as_field(key: str, value: Any) -> tuple[str, Any]:
    """A key and its plain value, as JobConfig has them."""
    if key.endswith(".args") and value is not None:
        return key, json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    if key == "sampler.by_type" and isinstance(value, dict):
        return key, [
            {"type": name, "fanouts": fanouts if isinstance(fanouts, list) else [fanouts]}
            for name, fanouts in value.items()
        ]
    if key == "link.edge_types" and isinstance(value, str):
        return key, [value]
    if key == "sampler.window" and isinstance(value, int):
        return key, str(value)
    if key == "sampler.fanouts" and value == []:
        raise InvalidInputError("sampler.fanouts is empty; give one for each layer")
    if key == "sampler.fanouts" and isinstance(value, int | float):
        return "sampler.fanout", value
    return key, value


def to_config(flat: Mapping[str, Any]) -> Message:
    config = message("JobConfig")
    plain = json.loads(to_yaml(flat))
    for key, given in flat.items():
        field, value = _as_field(key, plain[key])
        for name in reversed(field.split(".")):
            value = {name: value}
        try:
            json_format.ParseDict(value, config)
        except json_format.ParseError as error:
            raise InvalidInputError(f"{key} is {given!r}: {error}") from None
    # In a config, a type's one fanout for all layers looks like a list that asks for one layer,
    # unless sampler.fanout stands beside it.
    by_type, sampler = plain.get("sampler.by_type"), config.sampler
    is_open = not (sampler.fanouts or sampler.HasField("fanout") or config.model.HasField("layers"))
    if is_open and isinstance(by_type, dict) and any(isinstance(n, int) for n in by_type.values()):
        sampler.fanout = _DEFAULT_FANOUT
    return config
