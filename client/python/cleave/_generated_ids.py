"""Ids for the rows of a vertex table that has none.

They are those of client/files/generated_ids.cc, so that a frame and its file make the same dataset.
"""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cleave._columns import Array, to_arrow
from cleave._protocol import Message

_FNV_OFFSET, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_NO_KEY = np.zeros(1, np.uint64)


def _extended(keys: Array, values: Array) -> Array:
    """KeyedRandom::With, which is SplitMix64's output function."""
    bits = keys + (values.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: Array = bits ^ (bits >> np.uint64(31))
    return mixed


def _text_hashes(texts: pa.Array) -> Array:
    """HashText, which is FNV-1a. Each pass takes the next byte of every text that has one."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, "<i4", len(texts) + 1, 4 * texts.offset)
    characters, lengths = np.frombuffer(data or b"", np.uint8), np.diff(bounds)
    hashes, rows = np.full(len(texts), _FNV_OFFSET), np.arange(len(texts))
    for place in range(lengths.max(initial=0)):
        rows = rows[lengths[rows] > place]
        hashes[rows] = (hashes[rows] ^ characters[bounds[rows] + place]) * _FNV_PRIME
    return _extended(_NO_KEY, hashes)


def _column_key(name: str) -> Array:
    # Only ASCII letters change their case in bytes.
    return _extended(_NO_KEY, _text_hashes(pa.array([name.encode().lower()])))


def _cell_hashes(name: str, cells: Message) -> Array:
    texts = to_arrow(cells).cast(pa.string()).fill_null("")
    hashes = _extended(_column_key(name), _text_hashes(texts))
    hashes[pc.equal(texts, "").to_numpy(zero_copy_only=False)] = 0
    return hashes


def _number_hashes(name: str, rows: Array) -> Array:
    item_keys = _extended(_column_key(name), np.arange(rows.shape[1]))
    hashes = _extended(item_keys, rows.view("<i4"))
    sums: Array = hashes.sum(axis=1, where=~np.isnan(rows))
    return sums


def _row_hashes(chunk: Message) -> Array:
    """The columns' hashes are summed, so that their order does not matter. A gap adds nothing."""
    hashes = np.zeros(chunk.rows, np.uint64)
    numbers = np.frombuffer(chunk.features, "<f4").reshape(chunk.rows, chunk.feature_width)
    cells = iter(chunk.cells)
    for column in chunk.columns:
        own, numbers = np.hsplit(numbers, [column.width])
        hashes += (
            _number_hashes(column.name, own)
            if column.width
            else _cell_hashes(column.name, next(cells))
        )
    for reference in chunk.references:
        hashes += _cell_hashes(reference.column, reference.keys)
    return hashes


class GeneratedIds:
    """A row's id is a hash of its keys, time and features. Use one for all of a table's chunks."""

    def __init__(self) -> None:
        # How many rows have had each hash. Equal rows are told apart by that count.
        self._seen: Counter[int] = Counter()

    def of(self, chunk: Message) -> pa.Array:
        """`chunk` is a VertexChunk that is complete but for its ids."""
        hashes = _row_hashes(chunk)
        earlier = np.empty(len(hashes), np.int64)
        for row, own in enumerate(hashes.tolist()):
            earlier[row] = self._seen[own]
            self._seen[own] += 1
        # Without its top bit, an id is a positive int64.
        ids = _extended(_extended(_NO_KEY, hashes), earlier) >> np.uint64(1)
        return pa.array(ids.astype(np.int64))
