"""Compiles the protocol into the package, as descriptors that any Protobuf runtime can load."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileProtocol(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # A source distribution has the descriptors, and no protocol.
        if (root / "PKG-INFO").exists():
            return
        protocol = root.parents[1] / "proto"
        # Renamed into place, since a program may be importing the package from this folder.
        draft = root / f"api.binpb.{os.getpid()}"
        flags = [f"-I{protocol}", "--include_imports", f"-o{draft}"]
        files = sorted(protocol.glob("cleave/v1/*.proto"))
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags, *files], check=True)
        draft.replace(root / "cleave/api.binpb")
