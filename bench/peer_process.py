"""Runs a peer in a process that loads its graph once, and then trains as often as it is asked."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.jobs import Job, Report, amended
from bench.outcome import CORES, progress
from bench.processes import summed_pss, watching
from bench.programs import TUNING, required_variable, stock_variables

# Enough for a tuned peer's heap to grow to about the size that it keeps.
FIRST_STEPS = 3


@dataclass(frozen=True)
class Peer:
    library: str
    tuned: bool

    @property
    def name(self) -> str:
        return f"{self.library}, {'tuned' if self.tuned else 'stock'}"

    @property
    def python(self) -> str:
        return sys.executable if self.library == "PyG" else required_variable("CLEAVE_DGL_PYTHON")

    @property
    def variables(self) -> dict[str, str]:
        return {
            **stock_variables(),
            **(TUNING if self.tuned else {}),
            "DGLBACKEND": "pytorch",
            "OMP_NUM_THREADS": str(CORES),
            "PYTHONPATH": str(Path(__file__).resolve().parents[1]),
        }


LIBRARIES = ("DGL", "GraphBolt", "PyG")
TUNED_PEERS = tuple(Peer(library, tuned=True) for library in LIBRARIES)
STOCK_PEERS = tuple(Peer(library, tuned=False) for library in LIBRARIES)
TUNED_DGL, STOCK_DGL = Peer("DGL", tuned=True), Peer("DGL", tuned=False)


class PeerProcess(contextlib.ExitStack):
    """A context manager, which ends the process."""

    def __init__(self, peer: Peer, graph: Path | str, module: str = "bench.peers") -> None:
        super().__init__()
        self._name = peer.name
        self._log = self.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        # By time.monotonic(), which all processes share.
        self.started = time.monotonic()
        self._process = self.enter_context(
            subprocess.Popen(
                [peer.python, "-m", module, peer.library, str(graph)],
                env=peer.variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                bufsize=0,
            )
        )
        self.callback(self._process.kill)
        # From the launch to the end of warm_up.
        self.peak_bytes = 0

    def train(self, job: Job, steps: int) -> Report:
        """Trains a new model on the job's first `steps` batches, and only samples the rest."""
        return self.ask(job, steps)

    def ask(self, *request: object) -> Report:
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
        if not (line := self._process.stdout.readline()):
            status = self._process.wait()
            self._log.seek(0)
            raise subprocess.CalledProcessError(status, [self._name], stderr=self._log.read())
        report: Report = json.loads(line)
        return report

    def warm_up(self, job: Job) -> None:
        with watching(self._process.pid, summed_pss) as peak:
            self.train(amended(job, train={"max_steps": FIRST_STEPS}), FIRST_STEPS)
        self.peak_bytes = peak.bytes


@contextlib.contextmanager
def warm_peers(peers: Iterable[Peer], job: Job) -> Iterator[dict[str, PeerProcess]]:
    """Starts them one after the other. Between its turns a peer sleeps, and keeps its heap."""
    with contextlib.ExitStack() as stack:
        running = {}
        for peer in peers:
            progress(f"  starting {peer.name}")
            running[peer.name] = stack.enter_context(PeerProcess(peer, job["dataset"]))
            running[peer.name].warm_up(job)
        yield running
