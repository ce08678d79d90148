"""Runs clang-tidy on the project's translation units, skipping those that have passed as they are.

scripts/lint calls this with clang-tidy on the PATH and the generated headers built.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Unit:
    """A source file and how g++ compiles it."""

    source: Path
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


def read_units(build: Path) -> list[Unit]:
    """The units of compile_commands.json, less the generated ones."""
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if not source.is_relative_to(ROOT) or source.is_relative_to(build):
            continue
        compiler, *flags = shlex.split(entry["command"])
        # The last is g++'s precompiled header.
        for option in ("-o", "-c", "-include"):
            if option in flags:
                position = flags.index(option)
                del flags[position : position + 2]
        # Compiler warnings are g++'s to judge.
        kept = tuple(flag for flag in flags if not flag.startswith(("-W", "-fpch")))
        units.append(Unit(source, Path(entry["directory"]), compiler, kept))
    return units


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


def project_inputs(unit: Unit) -> list[Path]:
    """The source and each header under the checkout that it includes, generated ones too."""
    rule = output_of(unit.compiler, *unit.flags, "-M", unit.source, cwd=unit.directory)
    _target, *names = shlex.split(rule.replace("\\\n", " "))
    paths = {Path(os.path.normpath(unit.directory / name)) for name in names}
    return sorted(path for path in paths if path.is_relative_to(ROOT))


def fingerprint(unit: Unit, tool_version: str) -> str:
    """Covers all that a verdict depends on, and is the same in every checkout.

    Other headers are covered by the environment's path in the flags, which names its packages.
    """
    inputs = project_inputs(unit)
    configs = [
        folder / ".clang-tidy"
        for folder in unit.source.parents
        if folder.is_relative_to(ROOT) and (folder / ".clang-tidy").exists()
    ]
    parts = [tool_version, str(unit.source), unit.compiler, *unit.flags]
    for path in (Path(__file__).resolve(), *configs, *inputs):
        parts += [str(path), hashlib.sha256(path.read_bytes()).hexdigest()]
    return hashlib.sha256("\0".join(parts).replace(str(ROOT), "").encode()).hexdigest()


def check(unit: Unit, cache: Path, tool_version: str) -> Verdict:
    try:
        record = cache / fingerprint(unit, tool_version)
    except subprocess.CalledProcessError as error:
        return Verdict(False, "cannot be preprocessed", error.stderr)
    if record.exists():
        return Verdict(True, "unchanged")
    start = time.monotonic()
    result = subprocess.run(
        ["clang-tidy", "--quiet", unit.source, "--", *toolchain_flags(unit.compiler), *unit.flags],
        cwd=unit.directory,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        return Verdict(False, "failed", result.stdout)
    # A file saved meanwhile may not be the one that was checked.
    if fingerprint(unit, tool_version) == record.name:
        record.touch()
    return Verdict(True, f"passed in {time.monotonic() - start:.0f} s")


def parse_arguments() -> argparse.Namespace:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("CLEAVE_CACHE") or user_cache / "cleave")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="check only these source files")
    parser.add_argument("--build", type=Path, default=ROOT / "build/cpu", help="a CPU build")
    parser.add_argument("--cache", type=Path, default=cache / "tidy", help="where passes are kept")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    units = read_units(arguments.build.resolve())
    if wanted := {path.resolve() for path in arguments.files}:
        if unknown := wanted - {unit.source for unit in units}:
            sys.exit(f"tidy: {arguments.build} does not compile {min(unknown)}")
        units = [unit for unit in units if unit.source in wanted]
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
                name = running[future].source.relative_to(ROOT)
                print(f"[{done}/{len(units)}] {name}: {verdict.note}")
                print(verdict.diagnostics, end="", flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
    print(f"tidy: {failures} of {len(units)} files failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
