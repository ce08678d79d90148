"""Copies programs and their libraries into a folder that works wherever it is moved."""

import functools
import os
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from bundle.inputs import Inputs, output_of

GLIBC = re.compile(r"ld-linux-x86-64\.so|lib(c|dl|m|pthread|resolv|rt|util)\.so")
STRIP = "x86_64-conda-linux-gnu-strip"
READELF = "x86_64-conda-linux-gnu-readelf"
# Conda's libgomp.so.1 is a link to LLVM's runtime. This is GCC's, as PyTorch's is.
SOURCE_OF = {"libgomp.so.1": "libgomp.so.1.0.0"}
# NVIDIA lets its libraries be passed on only unchanged.
UNMODIFIED = ("libcudart.",)
# Conda writes its environment's path into libraries: curl finds its certificate authorities by it,
# OpenSSL and Kerberos their settings and plug-ins. On another machine anyone might own that path.
# So curl gets the system's authorities, and the rest a folder that only root could make.
RELOCATIONS = {b"/ssl/cacert.pem": b"/etc/ssl/certs/ca-certificates.crt", b"": b"/nonexistent"}


@functools.cache
def needed_by(file: Path) -> list[str]:
    names = re.findall(r"\(NEEDED\).*\[(.*)\]", output_of(READELF, "--dynamic", file))
    return [name for name in names if not GLIBC.match(name)]


def relocate(contents: bytes, prefix: Path) -> bytes:
    """Rewrites the C strings that hold `prefix`, and pads them to their old length."""
    old = bytes(prefix)

    def rewrite(match: re.Match[bytes]) -> bytes:
        text = match[0].rstrip(b"\0")
        for suffix, new in RELOCATIONS.items():
            text = text.replace(old + suffix, new)
        if len(text) >= len(match[0]):
            sys.exit(f"package: {prefix} is too short a path to be replaced in the libraries")
        return text.ljust(len(match[0]), b"\0")

    return re.sub(re.escape(old) + rb"[^\0]*\0", rewrite, contents)


class Tree:
    def __init__(self, root: Path, inputs: Inputs) -> None:
        self.root = root
        self.libexec = root / "libexec/cleave"
        self.share = root / "share/cleave"
        # The toolchain's files that have been copied.
        self.sources: set[Path] = set()
        self._inputs = inputs
        self._in_pytorch = {
            file.name for folder in inputs.pytorch_folders() for file in folder.iterdir()
        }
        self._libraries = self.libexec / "lib"
        # Copies of the two that the sampler shares with PyTorch, OpenMP and the CUDA runtime. The
        # worker must not see them: it uses those that its libtorch came with.
        self._stand_ins = self._libraries / "without-pytorch"

    def add_program(self, name: str) -> None:
        """One that runs by itself, without PyTorch."""
        program = self._copy_program(name, self.root / "bin", [self._libraries, self._stand_ins])
        for library in self._in_pytorch.intersection(needed_by(program)):
            self._copy_library(library, self._stand_ins)
        self._check_links(program, [])

    def add_pytorch_program(self, name: str) -> None:
        """One that is started with PyTorch's libraries on its search path."""
        program = self._copy_program(name, self.libexec, [self._libraries])
        self._check_links(program, self._inputs.pytorch_folders())

    def add_library(self, link_name: str) -> None:
        """By the name that a linker takes, such as libhwy.so."""
        soname = output_of("patchelf", "--print-soname", self._inputs.toolchain / "lib" / link_name)
        self._copy_library(soname.strip(), self._libraries)

    def files(self) -> list[Path]:
        return sorted(path for path in self.root.rglob("*") if not path.is_dir())

    def glibc_version(self) -> int:
        """The x of the oldest glibc 2.x that has all the symbols used."""
        binaries = [*self.root.glob("bin/*"), self.libexec / "cleave-worker"]
        binaries += self._libraries.rglob("*.so*")
        text = output_of(READELF, "--version-info", *binaries)
        return max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", text)))

    def _copy_program(self, name: str, folder: Path, search: Iterable[Path]) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        program = folder / name
        output_of(STRIP, "-o", program, self._inputs.program(name))
        # An RPATH, unlike a RUNPATH, goes before the user's LD_LIBRARY_PATH.
        rpath = ":".join(f"$ORIGIN/{os.path.relpath(path, folder)}" for path in search)
        output_of("patchelf", "--force-rpath", "--set-rpath", rpath, program)
        self._copy_dependencies(program)
        return program

    def _copy_dependencies(self, file: Path) -> None:
        for name in needed_by(file):
            if name not in self._in_pytorch:
                self._copy_library(name, self._libraries)

    def _copy_library(self, name: str, folder: Path) -> None:
        copy = folder / name
        if copy.exists():
            return
        folder.mkdir(parents=True, exist_ok=True)
        source = (self._inputs.toolchain / "lib" / SOURCE_OF.get(name, name)).resolve(strict=True)
        self.sources.add(source)
        if name.startswith(UNMODIFIED):
            shutil.copy(source, copy)
        else:
            output_of(STRIP, "--strip-unneeded", "-o", copy, source)
            copy.write_bytes(relocate(copy.read_bytes(), self._inputs.toolchain))
        self._copy_dependencies(copy)

    def _check_links(self, program: Path, folders: list[Path]) -> None:
        """Each library must come from this tree, from `folders` or from glibc, with each symbol."""
        env = {"PATH": os.defpath, "LD_LIBRARY_PATH": ":".join(map(str, folders))}
        report = output_of("sh", "-c", 'ldd -r "$0" 2>&1', program, env=env)
        allowed = [folder.resolve() for folder in (self.root, *folders)]
        problems = re.findall(r"^.*(?:not found|undefined symbol).*$", report, re.MULTILINE)
        for name, path in re.findall(r"^\t(\S+) => (/.*) \(0x", report, re.MULTILINE):
            if not GLIBC.match(name) and not any(map(Path(path).resolve().is_relative_to, allowed)):
                problems.append(f"{name} comes from {path}")
        if problems:
            sys.exit("\n".join([f"package: {program.name} would not run elsewhere:", *problems]))
