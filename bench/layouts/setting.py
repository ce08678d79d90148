"""The graphs that layouts are compared on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from bench.programs import ON_CPU, Cleave
from bench.synthetic import Integers


@dataclass(frozen=True)
class Setting:
    cleave: Cleave
    data: Path
    reference: Path

    def partition(
        self, graph: Path | str, method: str, parts: int, *flags: str | Path
    ) -> dict[str, Any]:
        return self.cleave.json(
            "partition", graph, "--method", method, "--parts", str(parts), *flags, *ON_CPU
        )

    def edges_of(self, graph: Path) -> tuple[int, Integers, Integers]:
        """The count of vertices, and the ends of each stored edge by the rank of their ids."""
        file = self.cleave.folder / "export.parquet"
        self.partition(graph, "hash", 1, "--out", file)
        ids = pq.read_table(file)["id"].to_numpy()
        self.partition(graph, "hash", 1, "--edges", "--out", file)
        edges = pq.read_table(file)
        return (
            len(ids),
            ids.searchsorted(edges["src"].to_numpy()),
            ids.searchsorted(edges["dst"].to_numpy()),
        )
