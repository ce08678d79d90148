"""Tensors over the memory that this process shares with its worker."""

import math
import mmap
import os

import torch

# A descriptor, and an offset in bytes.
Place = list[int]


class SharedFiles:
    def __init__(self) -> None:
        self._maps: dict[int, mmap.mmap] = {}

    def view(self, place: Place, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        count = math.prod(shape)
        if count == 0:
            return torch.empty(shape, dtype=dtype)
        file, offset = place
        end = offset + count * dtype.itemsize
        if file not in self._maps or len(self._maps[file]) < end:
            if os.fstat(file).st_size < end:
                os.ftruncate(file, end)
            # Tensors that view the shorter mapping keep it alive.
            self._maps[file] = mmap.mmap(file, 0)
        flat = torch.frombuffer(self._maps[file], dtype=dtype, count=count, offset=offset)
        return flat.view(shape)
