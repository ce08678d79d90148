"""Lands a fault at a chosen point of a job from outside, since the product has no test hooks."""

import contextlib
import signal
import time

import psutil

from client import assert_same_losses
from processes import wait_until
from prometheus import samples

KILL_NOTICE_SECONDS = 5
FREEZE_NOTICE_SECONDS = 30
# Sections to put over SMALL_JOB: 300 steps, with checkpoints that fall within epochs.
LONG_JOB = {"train": {"epochs": 60, "lr": 0.001, "checkpoint_every": 7}, "eval": {"every": 4}}
# For one worker, which has no collectives to slow it.
LONGER_JOB = LONG_JOB | {"train": LONG_JOB["train"] | {"epochs": 600}}
UNSAVED_JOB = LONG_JOB | {"train": {"epochs": 60, "lr": 0.001, "checkpoint_seconds": 0}}
# Results stay the same bit for bit only if the job waits for all its workers. Its shares must stay
# even too: a worker that is held looks slow, and other shares would round differently.
SAME_TWO = {"workers": 2, "min_workers": 2, "shares": "even"}


def await_cpu_tick(pacer):
    """Waits until the pacer's CPU time grows, which it does in ticks of 10 ms.

    Gives up after half a second, since the pacer may be waiting for another daemon.
    """
    process, deadline = psutil.Process(pacer.process.pid), time.monotonic() + 0.5
    before = process.cpu_times()[:2]
    while process.cpu_times()[:2] == before and time.monotonic() < deadline:
        time.sleep(0.005)


@contextlib.contextmanager
def held(pacer, has_arrived, what, slice_seconds=0.02, *, by_cpu_time=False):
    """Runs `pacer` in slices until `has_arrived()`, and keeps it frozen within the context.

    The work cannot pass the point without `pacer`, so a fault lands there on any machine. With
    `by_cpu_time` a slice is one tick of CPU time, which is short enough for a brief job on a fast
    machine, and still gets work done on a busy one.
    """

    def advance():
        pacer.process.send_signal(signal.SIGCONT)
        if by_cpu_time:
            await_cpu_tick(pacer)
        else:
            time.sleep(slice_seconds)
        pacer.process.send_signal(signal.SIGSTOP)
        if not has_arrived():
            return False
        # What it sent before it froze may still move the work on.
        time.sleep(0.1)
        return has_arrived()

    try:
        # The pacer is frozen during each pause.
        wait_until(advance, what, longest_pause=0.05)
        yield
    finally:
        # The fault may be a freeze of the pacer itself.
        if not pacer.frozen:
            pacer.thaw()


def held_at(cluster, cleave, job, condition, what, pacer="worker-0", **slices):
    """Holds a job at a status that meets `condition`, by one of its workers."""

    def has_arrived():
        status = cleave.status(job)
        assert status["state"] in ("queued", "running"), f"ended before {what}: {status}"
        return condition(status)

    return held(cluster.daemons[pacer], has_arrived, what, **slices)


def held_after_a_checkpoint(cluster, cleave, job, **slices):
    return held_at(
        cluster, cleave, job, lambda s: s["checkpoint_step"] > 0, "a checkpoint", **slices
    )


def held_at_step(cluster, cleave, job, step, pacer="worker-0"):
    return held_at(cluster, cleave, job, lambda s: s["step"] >= step, f"step {step}", pacer)


def wait_for_fault(cleave, job, culprit):
    return cleave.wait_for(job, lambda s: culprit in s["last_fault"], f"the blame on {culprit}")


def wait_for_failure(cleave, job):
    return cleave.wait_for(job, lambda s: s["state"] == "failed", "the failure")


def metric(cluster, name, series):
    return samples(cluster.announcements[name]).get(series, 0)


def assert_same_from_the_checkpoint(results, undisturbed, step):
    """For a job that went on from `step` with fewer workers, which round differently."""
    assert 0 < step < len(undisturbed.losses) - 20
    assert results.losses[:step] == undisturbed.losses[:step]
    assert_same_losses(results.losses[step:], undisturbed.losses[step:])
