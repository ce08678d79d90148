"""Gets the PyTorch modules that a job names, or that the caller gives as classes, to workers.

A server is only ever told a name. A client's private workers run a module only once the client has
written a permit for it, which _gate.py reads, and which says where the module is imported from.
"""

import dataclasses
import hashlib
import inspect
import json
import keyword
import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from cleave import _gate
from cleave._importing import PICKLED_PACKAGE, home_of, import_name, is_findable, search_path
from cleave._protocol import Message
from cleave.errors import InvalidInputError

_MODULE_KEYS = {
    "model.module", "model.before", "model.after", "model.before.module", "model.after.module"
}  # fmt: skip
_DIGEST_DIGITS = 16
# The source of each module that holds a pickle, by "MODULE:NAME". It outlives a client, so that the
# next one can run saved results.
_pickled: dict[str, str] = {}


@dataclasses.dataclass(frozen=True)
class Permit:
    name: str
    python: str
    paths: list[str]
    # The one of `paths` that has the module, unless it is an installed package.
    home: str | None


def modules_of(config: Message) -> list[str]:
    model = config.model
    return [name for name in (model.before.module, model.module, model.after.module) if name]


def _pickle(target: Callable[..., Any]) -> str:
    """Its name has a digest of the pickle, so a class that is redefined gets a new one."""
    from cleave._pickling import module_source

    name = getattr(target, "__name__", "")
    name = (
        name if name.isidentifier() and name.isascii() and not keyword.iskeyword(name) else "make"
    )
    source = module_source(target, name)
    digest = hashlib.sha256(source.encode()).hexdigest()[:_DIGEST_DIGITS]
    full_name = f"{PICKLED_PACKAGE}.v{digest}:{name}"
    _pickled[full_name] = source
    return full_name


class Classes:
    """Puts names in place of the classes and factories that one call was given."""

    def __init__(self, *, is_local: bool) -> None:
        self._is_local = is_local
        self.names: set[str] = set()

    def replace(self, value: Any, key: str = "") -> Any:
        """`value` is that of a dotted key, or by default all of a job's settings."""
        if isinstance(value, Mapping) and not key.endswith(("args", "dataset")):
            prefix = f"{key}." if key else ""
            return {name: self.replace(own, f"{prefix}{name}") for name, own in value.items()}
        if key not in _MODULE_KEYS or not callable(value):
            return value
        name = self._name(value, key)
        self.names.add(name)
        return name

    def _name(self, target: Callable[..., Any], key: str) -> str:
        if hasattr(target, "state_dict") and not inspect.isclass(target):
            raise InvalidInputError(
                f"{key} is an instance of {type(target).__name__}; give the class, or a function "
                "of the input and output widths that builds one"
            )
        name = import_name(target)
        if self._is_local:
            return name if name and is_findable(name) else _pickle(target)
        if name is None:
            raise InvalidInputError(
                f"{key} is {target!r}, which a server cannot import, and code is never sent to "
                "one; put it in a module that the server's workers allow with --allow-module"
            )
        return name


class Permits:
    """What one client's private workers may import. `folder` is the one that `cleave up` made."""

    def __init__(self, folder: Path, has_ended: Callable[[str], bool]) -> None:
        self._folder = folder
        self._has_ended = has_ended
        # By job id.
        self._used: dict[str, list[Permit]] = {}

    def issue(
        self, names: Iterable[str], classes: Classes, folders: Iterable[str] = ()
    ) -> list[Permit]:
        """`folders` are where a job file, or a model's results, say to look first."""
        names = list(names)
        if not names:
            return []
        own = [str(self._folder / "pickles"), *search_path()]
        has_classes = any(name in classes.names or name in _pickled for name in names)
        python = sys.executable if has_classes else os.environ.get("CLEAVE_PYTHON", "")
        is_ours = python in ("", sys.executable)
        usual = [*folders, str(Path.cwd()), *(own if is_ours else [])]
        permits = []
        for name in names:
            paths = own if name in classes.names else usual
            permits.append(Permit(name, python or sys.executable, paths, home_of(name, paths)))
        return self._write(permits)

    def renew(self, job_id: str, names: Iterable[str], classes: Classes) -> list[Permit]:
        """For a job that runs an earlier one's model, whose modules come from where they did."""
        earlier = {permit.name: permit for permit in self._used.get(job_id, [])}
        names = list(names)
        kept = [earlier[name] for name in names if name in earlier and name not in classes.names]
        others = [name for name in names if all(name != permit.name for permit in kept)]
        return self._write(kept) + self.issue(others, classes)

    def note(self, job_id: str, permits: list[Permit]) -> None:
        if permits:
            self._used[job_id] = permits

    def homes_of(self, job_id: str) -> list[str]:
        """The folders in which a later command finds a job's modules."""
        permits = [own for own in self._used.get(job_id, []) if own.name not in _pickled]
        return [permit.home for permit in permits if permit.home]

    def _write(self, permits: list[Permit]) -> list[Permit]:
        for permit in permits:
            self._check_unambiguous(permit)
            if permit.name.startswith(f"{PICKLED_PACKAGE}."):
                self._write_pickle(permit.name)
            text = json.dumps(dataclasses.asdict(permit))
            self._publish(_gate.permit_file(self._folder, permit.name), text)
        if permits and not (self._folder / "python").exists():
            command = shlex.join([sys.executable, "-I", "-S", _gate.__file__, str(self._folder)])
            self._publish(self._folder / "python", f'#!/bin/sh\nexec {command} "$@"\n')
        return permits

    def _write_pickle(self, name: str) -> None:
        if name not in _pickled:
            raise InvalidInputError(
                f"the model was trained with {name.partition(':')[2]}, which another Python "
                "process had defined; give it again, as in model={'module': MyLayer}"
            )
        file = self._folder / "pickles" / (name.partition(":")[0].replace(".", "/") + ".py")
        file.parent.mkdir(parents=True, exist_ok=True)
        (file.parent / "__init__.py").touch()
        self._publish(file, _pickled[name])

    def _check_unambiguous(self, permit: Permit) -> None:
        """A name has one permit, so a job that has yet to start would get the other's code."""
        for job_id, used in list(self._used.items()):
            for other in used:
                differs = other.name == permit.name and other.home != permit.home
                if differs and other.name not in _pickled and not self._has_ended(job_id):
                    raise InvalidInputError(
                        f"{job_id} takes {permit.name} from {other.home}, and this job would take "
                        f"it from {permit.home}; wait for that job to end, or rename one module"
                    )

    def _publish(self, file: Path, text: str) -> None:
        """Whole or not at all, since a worker may be starting."""
        descriptor, draft = tempfile.mkstemp(dir=self._folder)
        with os.fdopen(descriptor, "wb") as opened:
            opened.write(os.fsencode(text))
        Path(draft).chmod(0o700)
        Path(draft).replace(file)
