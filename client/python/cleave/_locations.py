"""Where users' files lie: at a local path, or at a URI such as s3://bucket/key."""

import os
import re
from pathlib import Path
from typing import Any, BinaryIO

from pyarrow import fs

Location = str | os.PathLike[str]


def is_uri(location: Any) -> bool:
    return (
        isinstance(location, str) and re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", location) is not None
    )


def absolute(location: Location) -> str:
    """For the program, which runs in another folder. A URI stays as it is."""
    text = os.fspath(location)
    # pathlib makes one slash of the two.
    if not isinstance(location, str) and re.match(r"(s3|gs|gcs|abfss?|hdfs):/[^/]", text):
        text = text.replace(":/", "://", 1)
    return text if is_uri(text) else str(Path(text).absolute())


def open_file(location: Location, default_name: str) -> BinaryIO:
    """Opens that file, or `default_name` if it is a folder. Raises OSError or ValueError."""
    system, path = fs.FileSystem.from_uri(absolute(location))
    if system.get_file_info(path).type == fs.FileType.Directory:
        path = f"{path.rstrip('/')}/{default_name}"
    file: BinaryIO = system.open_input_file(path)
    return file


def as_path(value: Any) -> str | None:
    """Text is a path if that exists or is a URI, and otherwise a name."""
    if isinstance(value, os.PathLike) or (
        value and isinstance(value, str) and (is_uri(value) or Path(value).exists())
    ):
        return absolute(value)
    return None
