"""Runs clang-tidy on the project's sources, skipping those that have passed as they are.

Files are checked in the batches that the build compiles them in, so that shared headers are parsed
once. A batch's files are joined, not included, since some checks look at the main file alone. They
are joined last first, so a file that leans on an earlier one's #include fails here or in the build.

scripts/lint calls this with clang-tidy on the PATH and the generated headers built.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Unit:
    """A batch of source files and how g++ compiles it."""

    sources: tuple[Path, ...]
    directory: Path
    compiler: str
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Verdict:
    passed: bool
    note: str
    diagnostics: str = ""


def output_of(*command: str | Path, cwd: Path = ROOT) -> str:
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True).stdout


def sources_of(file: Path, build: Path) -> tuple[Path, ...]:
    """The project's own sources that `file` stands for: itself, or those of a unity batch."""
    files = [file]
    if file.parent.name == "Unity":
        files = [ROOT / name for name in re.findall(r'^#include "(.*)"$', file.read_text(), re.M)]
    resolved = (path.resolve() for path in files)
    return tuple(p for p in resolved if p.is_relative_to(ROOT) and not p.is_relative_to(build))


def read_units(build: Path) -> list[Unit]:
    """The units of compile_commands.json, less the generated ones. The largest come first."""
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiler, *flags = shlex.split(entry["command"])
        for option in ("-o", "-c"):
            position = flags.index(option)
            del flags[position : position + 2]
        # Compiler warnings are g++'s to judge.
        kept = tuple(flag for flag in flags if not flag.startswith("-W"))
        if sources := sources_of(Path(entry["file"]), build):
            units.append(Unit(sources, Path(entry["directory"]), compiler, kept))
    return sorted(units, key=lambda unit: -len(unit.sources))


@functools.cache
def toolchain_flags(compiler: str) -> tuple[str, ...]:
    """Points clang at the C library and the libstdc++ that `compiler` uses."""
    installation = Path(output_of(compiler, "-print-libgcc-file-name").strip()).parent
    return (
        "--no-default-config",
        f"--target={output_of(compiler, '-dumpmachine').strip()}",
        f"--sysroot={output_of(compiler, '-print-sysroot').strip()}",
        f"--gcc-install-dir={installation}",
    )


def project_inputs(unit: Unit, joined: Path) -> list[Path]:
    """The sources and each header under the checkout that they include, generated ones too."""
    rule = output_of(unit.compiler, *unit.flags, "-M", joined, cwd=unit.directory)
    _target, _joined, *names = shlex.split(rule.replace("\\\n", " "))
    paths = {Path(os.path.normpath(unit.directory / name)) for name in names}
    return sorted({*unit.sources, *(path for path in paths if path.is_relative_to(ROOT))})


def configs_of(unit: Unit) -> list[Path]:
    """The nearest first."""
    folders = (folder for folder in unit.sources[0].parents if folder.is_relative_to(ROOT))
    return [folder / ".clang-tidy" for folder in folders if (folder / ".clang-tidy").exists()]


def fingerprint(unit: Unit, inputs: list[Path], tool_version: str) -> str:
    """Covers all that a verdict depends on, and is the same in every checkout.

    Other headers are covered by the environment's path in the flags, which names its packages.
    """
    parts = [tool_version, *map(str, unit.sources), unit.compiler, *unit.flags]
    for path in (Path(__file__).resolve(), *configs_of(unit), *inputs):
        parts += [str(path), hashlib.sha256(path.read_bytes()).hexdigest()]
    return hashlib.sha256("\0".join(parts).replace(str(ROOT), "").encode()).hexdigest()


def join(sources: tuple[Path, ...], joined: Path) -> list[str]:
    """Writes the sources, last first, and returns the FILE:LINE of each line written."""
    lines = {
        f"{source}:{number}": line
        for source in reversed(sources)
        for number, line in enumerate(source.read_bytes().splitlines(), start=1)
    }
    joined.write_bytes(b"\n".join(lines.values()) + b"\n")
    return list(lines)


def run_tidy(unit: Unit, joined: Path, origins: list[str]) -> Verdict:
    start = time.monotonic()
    options = ["--quiet", f"--config-file={configs_of(unit)[0]}", str(joined), "--"]
    result = subprocess.run(
        ["clang-tidy", *options, *toolchain_flags(unit.compiler), *unit.flags],
        cwd=unit.directory,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode == 0:
        return Verdict(True, f"passed in {time.monotonic() - start:.0f} s")
    place = re.compile(re.escape(str(joined)) + r":(\d+)")
    return Verdict(False, "failed", place.sub(lambda at: origins[int(at[1]) - 1], result.stdout))


def check(unit: Unit, cache: Path, tool_version: str) -> Verdict:
    # Under the checkout, so that a nested .clang-tidy inherits from the root's.
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        joined = Path(folder) / "joined.cc"
        origins = join(unit.sources, joined)
        try:
            inputs = project_inputs(unit, joined)
        except subprocess.CalledProcessError as error:
            return Verdict(False, "cannot be preprocessed", error.stderr)
        record = cache / fingerprint(unit, inputs, tool_version)
        if record.exists():
            return Verdict(True, "unchanged")
        verdict = run_tidy(unit, joined, origins)
    # A file saved meanwhile may not be the one that was checked.
    if verdict.passed and fingerprint(unit, inputs, tool_version) == record.name:
        record.touch()
    return verdict


def parse_arguments() -> argparse.Namespace:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("CLEAVE_CACHE") or user_cache / "cleave")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", nargs="*", type=Path, help="check only these source files, each alone"
    )
    parser.add_argument("--build", type=Path, default=ROOT / "build/cpu", help="a CPU build")
    parser.add_argument("--cache", type=Path, default=cache / "tidy", help="where passes are kept")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    units = read_units(arguments.build.resolve())
    if wanted := {path.resolve() for path in arguments.files}:
        if unknown := wanted - {source for unit in units for source in unit.sources}:
            sys.exit(f"tidy: {arguments.build} does not compile {min(unknown)}")
        units = [replace(unit, sources=(s,)) for unit in units for s in unit.sources if s in wanted]
    arguments.cache.mkdir(parents=True, exist_ok=True)
    # The rest of --version describes the machine.
    lines = output_of("clang-tidy", "--version").splitlines()
    version = next(line for line in lines if "version" in line)

    failures = 0
    with ThreadPoolExecutor(arguments.jobs) as pool:
        running = {pool.submit(check, unit, arguments.cache, version): unit for unit in units}
        try:
            for done, future in enumerate(as_completed(running), start=1):
                verdict = future.result()
                failures += not verdict.passed
                first, *others = running[future].sources
                name = f"{first.relative_to(ROOT)}" + (f" and {len(others)} more" if others else "")
                print(f"[{done}/{len(units)}] {name}: {verdict.note}")
                print(verdict.diagnostics, end="", flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
    print(f"tidy: {failures} of {len(units)} batches failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
