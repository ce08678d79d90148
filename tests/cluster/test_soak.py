"""Many small jobs from many clients end in the right state, and no daemon grows."""

import random
import re
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil

from client import ENDLESS, MODELS, Client, Results
from clusters import UpCluster
from processes import wait_until
from prometheus import samples

CLIENTS = 8
WARM_UP_JOBS = 40
ROUNDS, JOBS_A_ROUND = 4, 50
# How often each happens to a job. A `raced` one is cancelled at about the time that it ends.
FATES = {"finished": 14, "cancelled at once": 2, "cancelled in training": 2, "raced": 2}


class Job(NamedTuple):
    fate: str
    model: str
    workers: int


class Usage(NamedTuple):
    resident_kib: int
    shared_kib: int
    descriptors: int
    threads: int


# Allocators keep some freed memory, and gRPC's pools keep some idle threads.
ALLOWED_GROWTH = Usage(resident_kib=16 << 10, shared_kib=0, descriptors=4, threads=8)


def usage(daemon):
    process = psutil.Process(daemon["pid"])
    status = Path(f"/proc/{process.pid}/status").read_text()
    kib = {name: int(size) for name, size in re.findall(r"(\w+):\s+(\d+) kB", status)}
    return Usage(kib["VmRSS"], kib["RssShmem"], process.num_fds(), process.num_threads())


def draw_jobs(generator, count):
    fates = generator.choices(list(FATES), list(FATES.values()), k=count)
    return [Job(fate, generator.choice(list(MODELS)), generator.choice([1, 2])) for fate in fates]


def run_job(client, job):
    """Returns the job's id, the state that it must stay in, and its losses if it has any."""
    sections = {"model": MODELS[job.model], "parallel": {"workers": job.workers}}
    sections["train"] = {"max_steps": 4}
    if job.fate.startswith("cancelled"):
        sections |= ENDLESS
    job_id = client.submit("soak", **sections)
    if job.fate in ("cancelled in training", "raced"):
        wait_until(lambda: has_stepped(client, job_id), f"the first step of {job_id}")

    cancelled = False
    if job.fate == "raced":
        cancelled = try_to_cancel(client, job_id)
    elif job.fate != "finished":
        client.run("cancel", job_id)
        cancelled = True
    state = client.json("watch", job_id, status=int(cancelled))["state"]
    assert state == ("cancelled" if cancelled else "succeeded"), job_id
    if cancelled:
        return job_id, state, None
    client.run("download", job_id, "--out", job_id)
    return job_id, state, tuple(Results(client.folder / job_id).losses)


def has_stepped(client, job_id):
    status = client.status(job_id)
    if status["state"] == "queued":
        # Clients that poll without a pause take the cores from the workers.
        time.sleep(0.2)
    return status["step"] > 0


def try_to_cancel(client, job_id):
    try:
        client.run("cancel", job_id)
    except AssertionError:
        return False
    return True


def wait_until_idle(cluster):
    workers = [daemon for daemon in cluster.daemons.values() if daemon["role"] == "worker"]
    wait_until(lambda: not any(samples(w)["cleave_worker_busy"] for w in workers), "idle workers")


def test_200_jobs_from_8_clients(tmp_path, dataset):
    generator = random.Random(0)
    states, losses, history = {}, defaultdict(set), defaultdict(list)
    with UpCluster(tmp_path, 2, "--separate-samplers") as up, ThreadPoolExecutor(CLIENTS) as pool:
        client = Client(tmp_path, up.wait_until_ready().address)
        client.run("import", dataset, "--name", "soak")
        for count in [WARM_UP_JOBS] + ROUNDS * [JOBS_A_ROUND]:
            jobs = draw_jobs(generator, count)
            outcomes = pool.map(run_job, [client] * count, jobs)
            for job, (job_id, state, steps) in zip(jobs, outcomes, strict=True):
                states[job_id] = state
                if steps is not None:
                    losses[job.model, job.workers].add(steps)
            wait_until_idle(up)
            for name, daemon in up.daemons.items():
                history[name].append(usage(daemon))

        print(dict(Counter(states.values())), "; after the warm-up and after each round:")
        for name, rounds in history.items():
            print(name, dict(zip(Usage._fields, zip(*rounds, strict=True), strict=True)))

        listed = client.json("jobs")
        assert len(listed) == WARM_UP_JOBS + ROUNDS * JOBS_A_ROUND
        assert {job["id"]: job["state"] for job in listed} == states
        assert not any(job["recoveries"] for job in listed)
        # Nothing that ran before a job, or beside it, changed its result.
        assert [len(variants) for variants in losses.values()] == [1] * 2 * len(MODELS)

    for name, (warm, *_, last) in history.items():
        for measure, allowed in ALLOWED_GROWTH._asdict().items():
            assert getattr(last, measure) - getattr(warm, measure) <= allowed, (name, measure)
