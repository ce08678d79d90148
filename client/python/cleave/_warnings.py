"""Warnings that point at the user's line, however deep in this package they arise."""

import inspect
import warnings


def warn(text: str) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(text, stacklevel=level)
