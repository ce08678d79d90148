"""A pretrained sentence model, for tables in memory and, as a child process, for the program."""

import itertools
import json
import os
import signal
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from cleave._columns import Array
from cleave.errors import CleaveError, InvalidInputError

_MAX_ERROR_CHARACTERS = 4000


def _refuse_own_code(name: str) -> None:
    """sentence-transformers runs the code in a local folder even without `trust_remote_code`."""
    listing = Path(name) / "modules.json"
    for module in json.loads(listing.read_bytes()) if listing.is_file() else []:
        if not module["type"].startswith("sentence_transformers."):
            raise ValueError(f"it needs code of its own, {module['type']}, which is never run")


class TextModel:
    """`name` is Hugging Face's, whose model is downloaded at its first use, or a folder."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise InvalidInputError(f"text_model is {name!r}; it must be a model's name")
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError as error:
            raise CleaveError(
                f"text_model needs sentence-transformers; install cleave-client[text] ({error})"
            ) from None
        self.name = name
        try:
            _refuse_own_code(name)
            self._model = SentenceTransformer(name, trust_remote_code=False)
            # Not every model states its width.
            self.width: int = self._encode(["text"]).shape[1]
        except Exception as error:
            raise InvalidInputError(f"cannot load the text model {name!r}: {error}") from error

    def embed(self, texts: Sequence[str | None]) -> Array:
        """float32 rows, which are NaN where the text is absent or blank."""
        stripped = [(text or "").strip() for text in texts]
        distinct = sorted(set(stripped) - {""})
        rows = np.full((len(distinct) + 1, self.width), np.nan, np.float32)
        if distinct:
            rows[:-1] = self._encode(distinct)
        places = {text: place for place, text in enumerate(distinct)}
        return rows[[places.get(text, -1) for text in stripped]]

    def _encode(self, texts: list[str]) -> Array:
        return np.asarray(self._model.encode(texts, show_progress_bar=False))


def _read_texts(requests: BinaryIO) -> list[str] | None:
    """None once the program has closed its end."""
    if not (head := requests.read(8)):
        return None
    (count,) = struct.unpack("=q", head)
    ends = [0, *itertools.accumulate(struct.unpack(f"={count}q", requests.read(8 * count)))]
    data = requests.read(ends[-1])
    return [data[start:end].decode(errors="replace") for start, end in itertools.pairwise(ends)]


def _reply(payload: bytes, *, failed: bool = False) -> None:
    rest = memoryview(struct.pack("=q", -len(payload) if failed else len(payload)) + payload)
    while rest:
        rest = rest[os.write(0, rest) :]


def serve(name: str) -> None:
    """Answers on standard input, a socket, by the protocol in client/files/text_model.cc."""
    # The program reports an interrupt, and nobody is left to hear of a broken socket.
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    try:
        model = TextModel(name)
        _reply(struct.pack("=q", model.width))
        with open(0, "rb", closefd=False) as requests:
            while (texts := _read_texts(requests)) is not None:
                _reply(model.embed(texts).tobytes())
    except Exception as error:
        ours = isinstance(error, CleaveError)
        text = str(error) if ours else f"the text model {name!r} failed: {error!r}"
        _reply(text[:_MAX_ERROR_CHARACTERS].encode(errors="replace"), failed=True)
