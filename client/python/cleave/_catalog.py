"""A client's calls that store, find and delete datasets."""

import contextlib
import dataclasses
import itertools
import os
import uuid
from collections.abc import Callable
from typing import Any, TypeVar

from cleave import _program
from cleave._connection import Connection
from cleave._frames import Frames, Sendable, Tables
from cleave._from_pyg import is_pyg, tables_of
from cleave._local_store import LocalStore
from cleave._locations import absolute
from cleave._protocol import Message, message
from cleave._vertex_tables import RemovedVertices, VertexTable
from cleave.dataset import Dataset
from cleave.errors import CleaveError, InvalidInputError, NotFoundError

Stored = TypeVar("Stored")
# Private daemons delete these too, should this process be killed.
_UNNAMED = "unnamed-table-"
_PRECISIONS = {"fp32": 0, "fp16": 1, "bf16": 2}
_NO_FRAMES = Frames()


def _refuse_beside_path(arguments: list[str]) -> None:
    if arguments:
        raise InvalidInputError(
            f"with a path, {' and '.join(arguments)} cannot be given; a path's tables and their "
            "settings belong in its dataset.yaml"
        )


def _upload(to: Connection, header: dict[str, Any], tables: list[Sendable]) -> Message:
    requests = itertools.chain(
        [message("ImportDatasetRequest", header=header)],
        *(table.chunks() for table in tables),
        [message("ImportDatasetRequest", commit={})],
    )
    return to.upload("CatalogService.ImportDataset", requests)


def read_changes(frames: Frames, stored: Message) -> list[Sendable]:
    """The tables of an append to that dataset."""
    if not (tables := Tables(frames).read(stored)):
        raise InvalidInputError("there are no changes; give a path, or tables such as nodes=")
    return tables


class Catalog:
    """`lasting_store` is set if another process held it, so `connection` has a temporary one."""

    def __init__(self, connection: Connection, lasting_store: LocalStore | None) -> None:
        self._connection = connection
        self._lasting_store = lasting_store
        self._stored_twice: set[str] = set()
        self._unnamed: list[str] = []

    def dataset(self, name: str, version: int = 0) -> Dataset:
        found = self._connection.call(
            "CatalogService.GetDataset", dataset={"name": name, "version": version}
        )
        return Dataset(self._connection, found.dataset, self._delete)

    def datasets(self) -> list[Dataset]:
        pages = self._connection.pages("CatalogService.ListDatasets")
        listed = (stored for page in pages for stored in page.datasets)
        return [Dataset(self._connection, stored, self._delete) for stored in listed]

    def delete_unnamed(self) -> None:
        while self._unnamed:
            # One that a server's job still uses stays.
            with contextlib.suppress(CleaveError):
                self._connection.call("CatalogService.DeleteDataset", name=self._unnamed.pop())

    def import_dataset(
        self,
        source: Any,
        frames: Frames = _NO_FRAMES,
        *,
        name: str | None = None,
        precision: str | None = None,
        format: str | None = None,
        again: bool = False,
    ) -> Dataset:
        """The arguments are those of `Client.import_dataset`."""
        if isinstance(source, str | os.PathLike):
            stated = frames.given() + ["precision"] * (precision is not None)
            _refuse_beside_path([name for name in stated if name != "undirected"])
            given = {"name": name, "format": format}
            flags = [f"--{flag}={value}" for flag, value in given.items() if value is not None]
            flags += ["--undirected"] * frames.undirected + ["--again"] * again
            return self._send_files(name, "import", [*flags, absolute(source)])
        if source is not None and not is_pyg(source):
            raise InvalidInputError(
                f"a {type(source).__name__} is no path, Data or HeteroData; "
                "give tables as nodes= and edges="
            )
        if (precision or "fp32") not in _PRECISIONS:
            raise InvalidInputError(f"precision is {precision!r}; it must be fp32, fp16 or bf16")
        if source is not None:
            nodes, edges = tables_of(source, frames.values)
            frames = dataclasses.replace(frames, nodes=nodes, edges=edges)
        tables = Tables(frames).read(from_tensors=source is not None)
        header: dict[str, Any] = {
            "feature_precision": _PRECISIONS[precision or "fp32"],
            "again": again,
        }
        header["name"] = _UNNAMED + uuid.uuid4().hex[:12] if name is None else name
        response = self._store(name, lambda to: _upload(to, header, tables))
        if name is None:
            self._unnamed.append(response.dataset.ref.name)
        orders = {table.type: table.ids() for table in tables if isinstance(table, VertexTable)}
        return self._uploaded(response, tables, orders)

    def append(self, name: str, source: Any, frames: Frames, *, again: bool) -> Dataset:
        """The arguments are those of `Client.append`."""
        stored = self.dataset(name)._stored
        # The lasting store's dataset of that name is this one only if this client put it there.
        lasting_name = name if name in self._stored_twice else None
        if source is not None:
            if not isinstance(source, str | os.PathLike):
                raise InvalidInputError(
                    f"a {type(source).__name__} is no path; give tables as nodes= and edges="
                )
            _refuse_beside_path(frames.given())
            arguments = [*["--again"] * again, "--", name, absolute(source)]
            return self._send_files(lasting_name, "append", arguments)
        tables = read_changes(frames, stored)
        header = {"name": name, "append": True, "again": again}
        return self._uploaded(
            self._store(lasting_name, lambda to: _upload(to, header, tables)), tables
        )

    def _send_files(self, name: str | None, command: str, arguments: list[str]) -> Dataset:
        def send(to: Connection) -> Any:
            return _program.run(to.address, to.security, "importing files", command, *arguments)

        stored = self._store(name, send)
        dataset = self.dataset(stored["name"], stored["version"])
        dataset.repeated = stored.get("repeated", False)
        return dataset

    def _uploaded(
        self, response: Message, tables: list[Sendable], orders: dict[str, Any] | None = None
    ) -> Dataset:
        for table in tables:
            if not isinstance(table, RemovedVertices):
                table.warn_of_outcome(response.dataset)
        dataset = Dataset(self._connection, response.dataset, self._delete, orders)
        dataset.repeated = response.repeated
        return dataset

    def _store(self, name: str | None, send: Callable[[Connection], Stored]) -> Stored:
        """Makes an import. One with a name also goes to the lasting store, if ours is temporary."""
        if name and self._lasting_store:
            with self._lasting_store.connect() as connection:
                send(connection)
            self._stored_twice.add(name)
        return send(self._connection)

    def _delete(self, name: str) -> None:
        self._connection.call("CatalogService.DeleteDataset", name=name, patient=True)
        if self._lasting_store and name in self._stored_twice:
            with self._lasting_store.connect() as connection, contextlib.suppress(NotFoundError):
                connection.call("CatalogService.DeleteDataset", name=name, patient=True)
            self._stored_twice.remove(name)
