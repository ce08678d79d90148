"""Carries a class or a factory that a worker cannot import, such as one defined in a notebook."""

import inspect
import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from types import FunctionType
from typing import Any

import cloudpickle

from cleave._importing import PICKLED_PACKAGE, is_findable
from cleave.errors import InvalidInputError

# When a MessagePassing class is first instantiated, PyG gives it these attributes, and methods from
# generated modules that exist only in this process.
_PYG_ATTRIBUTES = re.compile(r"_(orig|jinja)_(propagate|edge_updater)")
_PYG_METHODS = {
    "propagate": "_propagate",
    "collect": "_propagate",
    "edge_updater": "_edge_updater",
    "edge_collect": "_edge_updater",
}


def _is_generated(name: str, value: Any) -> bool:
    if name in _PYG_METHODS:
        return str(getattr(value, "__module__", "")).endswith(_PYG_METHODS[name])
    return _PYG_ATTRIBUTES.fullmatch(name) is not None


def _annotation_globals(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The globals that its annotations name, if those are text."""
    for annotation in function.__annotations__.values():
        for name in re.findall(r"\w+", annotation) if isinstance(annotation, str) else ():
            if name in function.__globals__:
                yield name, function.__globals__[name]


class _Pickler(cloudpickle.Pickler):
    """Moves each class that goes by value into PICKLED_PACKAGE, as it was before PyG changed it.

    PyG looks up a class's source and its annotations' names in the class's module. In the worker,
    the original module is absent or, like __main__, is another.
    """

    def __init__(self, file: io.BytesIO, opened: ExitStack) -> None:
        super().__init__(file)
        self.annotation_globals: dict[str, Any] = {}
        self._opened = opened
        self._seen = set(cloudpickle.list_registry_pickle_by_value()) | {"__main__"}

    def reducer_override(self, value: Any) -> Any:
        if inspect.isclass(value) or inspect.isfunction(value):
            self._send_by_value_unless_findable(value.__module__)
        reduced = super().reducer_override(value)
        # Only a class that goes by value has a state, which starts with its attributes.
        if not (inspect.isclass(value) and isinstance(reduced, tuple) and reduced[2:]):
            return reduced
        attributes = reduced[2][0]
        for name, own in list(attributes.items()):
            if _is_generated(name, own) or name == "__firstlineno__":
                del attributes[name]
            elif inspect.isfunction(own):
                self.annotation_globals.update(_annotation_globals(own))
        attributes["__module__"] = PICKLED_PACKAGE
        return reduced

    def _send_by_value_unless_findable(self, name: str) -> None:
        if name in self._seen:
            return
        self._seen.add(name)
        module = sys.modules.get(name)
        if getattr(module, "__file__", None) and not is_findable(name):
            cloudpickle.register_pickle_by_value(module)
            self._opened.callback(cloudpickle.unregister_pickle_by_value, module)


def _as_function(target: Callable[..., Any]) -> Callable[..., Any]:
    """A worker takes only a class or a function, and reads its signature."""

    def factory(*widths, **args):  # type: ignore[no-untyped-def]
        return target(*widths, **args)

    factory.__signature__ = inspect.signature(target)  # type: ignore[attr-defined]
    return factory


def module_source(target: Callable[..., Any], name: str) -> str:
    """The text of a Python module in which `name` is a copy of `target`."""
    file = io.BytesIO()
    try:
        with ExitStack() as opened:
            pickler = _Pickler(file, opened)
            is_plain = inspect.isclass(target) or inspect.isfunction(target)
            pickler.dump(target if is_plain else _as_function(target))
            pickler.dump(dict(pickler.annotation_globals))
    except Exception as error:
        raise InvalidInputError(
            f"{target!r} cannot be imported by a worker, nor pickled for one ({error}); "
            "define it in a file of its own, and import it from there"
        ) from error
    return (
        f"import io, pickle, {PICKLED_PACKAGE}\n"
        f"_loader = pickle.Unpickler(io.BytesIO({file.getvalue()!r}))\n"
        "_target = _loader.load()\n"
        f"vars({PICKLED_PACKAGE}).update(_loader.load())\n"
        f"{name} = _target\n"
    )
