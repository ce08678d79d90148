#!/usr/bin/env python3
"""Tests and times Cleave on this machine's GPU. Without one, it skips what needs one.

Each part writes PART.log as it goes, and its verdict in summary.json. A part that fails does not
stop the later ones. The exit status is 1 if any failed.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from cleave_worker import UnusablePyTorchError
from gpu_test_parts import PARTS, Part, PartSkippedError, Setting, rebuild
from part_runner import PartFailedError, PartRunner

# With the time that a part gets to stop, this is still under ten minutes.
DEFAULT_LIMIT_SECONDS = 540
PROBE_SECONDS = 60
# They would send the jobs to a real cluster, or secure daemons that the tests dial plainly.
FOREIGN_VARIABLES = ("CLEAVE_SERVER", "CLEAVE_TLS_", "CLEAVE_TOKEN")


def has_gpu() -> bool:
    """Does not ask CUDA, so that a GPU which Cleave cannot use fails the tests and skips none."""
    if Path("/dev/nvidiactl").exists():
        return True
    tool = shutil.which("nvidia-smi")
    return tool is not None and (
        subprocess.run([tool, "-L"], capture_output=True, timeout=PROBE_SECONDS).returncode == 0
    )


def save_verdict(out: Path, name: str, **verdict: Any) -> None:
    """Keeps the verdicts of other parts, which earlier commands may have run."""
    summary, draft = out / "summary.json", out / "summary.draft"
    verdicts = json.loads(summary.read_text()) if summary.exists() else {}
    draft.write_text(json.dumps(verdicts | {name: verdict}, indent=2) + "\n")
    draft.replace(summary)


def run_part(part: Part, setting: Setting, limit: float) -> tuple[str, str]:
    """Returns its verdict, and a line that tells it."""
    name, started = part.__name__, time.monotonic()
    save_verdict(setting.out, name, verdict="unfinished")
    runner = PartRunner(setting.out / f"{name}.log", limit)
    runner.say(f"== {name}")
    verdict, reason = "passed", ""
    try:
        part(runner, setting)
    except PartSkippedError as error:
        verdict, reason = "skipped", str(error)
    except (PartFailedError, UnusablePyTorchError, OSError) as error:
        verdict, reason = "failed", str(error)
    seconds = round(time.monotonic() - started)
    line = f"== {name}: {verdict.upper()} in {seconds} s" + (f": {reason}" if reason else "")
    runner.say(line)
    save_verdict(setting.out, name, verdict=verdict, reason=reason, seconds=seconds)
    return verdict, line


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="cleave-gpu-test",
        usage="%(prog)s [OPTION...] [PART...] [-- ARGUMENT...]",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="parts:\n"
        + "".join(f"  {name:12}{part.__doc__}\n" for name, part in PARTS.items())
        + "\nArguments after -- go to the program that a single part runs:\n"
        "  %(prog)s nccl -- -k kill\n  %(prog)s sanitizer -- --tool racecheck",
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all of them")
    parser.add_argument(
        "--out", type=Path, default="gpu-test-results", metavar="DIR", help="(default %(default)s)"
    )
    parser.add_argument(
        "--limit",
        type=float,
        default=DEFAULT_LIMIT_SECONDS,
        metavar="SECONDS",
        help="for each part (default %(default)s)",
    )
    parser.add_argument(
        "--rebuild",
        type=Path,
        metavar="CHECKOUT",
        help="first compile its engine here, and use that for cases, sanitizer and benchmark",
    )
    end = words.index("--") if "--" in words else len(words)
    arguments = parser.parse_intermixed_args(words[:end])
    arguments.rest = words[end + 1 :]
    if unknown := [name for name in arguments.parts if name not in PARTS]:
        parser.error(f"'{unknown[0]}' is not a part; they are {', '.join(PARTS)}")
    if arguments.rest and len(arguments.parts) != 1:
        parser.error("arguments after -- need exactly one part")
    if not 0 < arguments.limit < float("inf"):
        parser.error("--limit must be a positive number")
    try:
        arguments.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--out: {error}")
    return arguments


def main() -> int:
    arguments = parse_arguments(sys.argv[1:])
    # As an exception, the signal lets the running part end what it started.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    for name in [name for name in os.environ if name.startswith(FOREIGN_VARIABLES)]:
        del os.environ[name]
    checkout = arguments.rebuild and arguments.rebuild.resolve()
    with tempfile.TemporaryDirectory(prefix="cleave-") as scratch:
        out = arguments.out.resolve()
        setting = Setting(has_gpu(), out, Path(scratch), arguments.rest, checkout)
        # Unlike the parts, this is needed by what follows: old programs would pass for new ones.
        if checkout and run_part(rebuild, setting, arguments.limit)[0] == "failed":
            return 1
        names = arguments.parts or PARTS
        results = [run_part(PARTS[name], setting, arguments.limit) for name in names]
    print(f"\nThe results are in {out}", *(line for _, line in results), sep="\n")
    return int(any(verdict == "failed" for verdict, _ in results))


if __name__ == "__main__":
    sys.exit(main())
