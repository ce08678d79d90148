"""A job's keys, given as keyword arguments."""

import difflib
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf import json_format

from cleave._protocol import Message, message
from cleave.errors import InvalidInputError


def _leaves(settings: Mapping[str, Any], section: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        field = section.fields_by_name.get(key)
        if field is None:
            raise _unknown(str(key), section, prefix)
        if field.message_type is None or key in ("dataset", "by_type") or value is None:
            yield prefix + key, value
        elif isinstance(value, Mapping):
            yield from _leaves(value, field.message_type, f"{prefix}{key}.")
        else:
            known = ", ".join(field.message_type.fields_by_name)
            raise InvalidInputError(
                f"{prefix}{key} is {value!r}; it must be a dict with keys from: {known}"
            )


def _unknown(key: str, section: Any, prefix: str) -> InvalidInputError:
    elsewhere = [
        f"{home.name}.{key}"
        for home in message("JobConfig").DESCRIPTOR.fields
        if home.message_type and home.name != "dataset" and key in home.message_type.fields_by_name
    ]
    nearest = difflib.get_close_matches(key, section.fields_by_name, n=1, cutoff=0)[0]
    meant = elsewhere[0] if elsewhere else prefix + nearest
    return InvalidInputError(f"unknown key '{prefix}{key}'; did you mean '{meant}'?")


def flatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted key. Refuses one that is unknown."""
    return dict(_leaves(settings, message("JobConfig").DESCRIPTOR, ""))


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InvalidInputError(f"{value!r} cannot be the value of a job's key")


def to_flags(flat: Mapping[str, Any]) -> list[str]:
    return [
        f"--set={key}={json.dumps(value, default=_plain, ensure_ascii=False)}"
        for key, value in flat.items()
    ]


def to_config(flat: Mapping[str, Any]) -> Message:
    config = message("JobConfig")
    for key, given in flat.items():
        value = json.loads(json.dumps(given, default=_plain))
        if key == "sampler.by_type" and isinstance(value, dict):
            value = [{"type": name, "fanouts": fanouts} for name, fanouts in value.items()]
        if key == "link.edge_types" and isinstance(value, str):
            value = [value]
        if key == "sampler.fanouts" and value == []:
            raise InvalidInputError("sampler.fanouts is empty; give one for each layer")
        for name in reversed(key.split(".")):
            value = {name: value}
        try:
            json_format.ParseDict(value, config)
        except json_format.ParseError as error:
            raise InvalidInputError(f"{key} is {given!r}: {error}") from None
    return config
