"""The messages and methods of the public API, from the descriptors that the build compiles."""

from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message = Any
CHUNK_BYTES = 1 << 20
MAX_MESSAGE_BYTES = 64 << 20
SPLITS = {"train": 1, "val": 2, "test": 3}
MASKS = {f"{split}_mask": number for split, number in SPLITS.items()} | {
    "valid_mask": SPLITS["val"]
}
# The values of Column.Kind and Column.LeftOut.
KINDS = {"number": 1, "category": 2, "text": 3, "timestamp": 4, "vector": 5}
LEFT_OUT = {1: "identifier", 2: "empty", 3: "time"}


def _load() -> Any:
    # A pool of its own cannot clash with stubs that a user has generated.
    pool = descriptor_pool.DescriptorPool()
    compiled = (resources.files("cleave") / "api.binpb").read_bytes()
    for file in descriptor_pb2.FileDescriptorSet.FromString(compiled).file:
        pool.Add(file)
    return pool


_POOL = _load()


def message(kind: str, /, **fields: Any) -> Message:
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"cleave.v1.{kind}"))(
        **fields
    )


def method_named(name: str) -> tuple[str, Any, Any]:
    """The path of "SERVICE.METHOD", and the classes of its request and its response."""
    method = _POOL.FindMethodByName(f"cleave.v1.{name}")
    return (
        f"/{method.containing_service.full_name}/{method.name}",
        message_factory.GetMessageClass(method.input_type),
        message_factory.GetMessageClass(method.output_type),
    )
