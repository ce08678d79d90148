"""The most that a device can move and multiply, from which a step's least time follows."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

# Far more than any cache holds.
COPY_BYTES = 2**30
# By the type of device, the side of a square matrix that is large enough to reach its peak.
GEMM_SIDES = {"cuda": 8192, "cpu": 512}
# Calls are timed in runs, so that waiting for the device is a small part of the time.
RUNS, CALLS = 3, 10


@dataclass(frozen=True)
class Limits:
    # Read and written.
    bytes_per_second: float
    flops_per_second: float


def seconds_per_call(call: Callable[[], torch.Tensor]) -> float:
    """In the fastest run."""
    seconds = []
    for _ in range(RUNS):
        started = time.perf_counter()
        for _ in range(CALLS):
            result = call()
        # Reading a value waits for the device.
        result.view(-1)[-1].item()
        seconds.append(time.perf_counter() - started)
    return min(seconds) / CALLS


def measure_limits(device: torch.device, precision: str) -> Limits:
    source = torch.ones(COPY_BYTES // 4, device=device)
    copy = torch.empty_like(source)
    bandwidth = 2 * COPY_BYTES / seconds_per_call(lambda: copy.copy_(source))

    torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
    side = GEMM_SIDES[device.type]
    # Random values, since zeros draw less power and so multiply faster.
    matrix = torch.randn(side, side, device=device)
    matrix = matrix.bfloat16() if precision == "bf16" else matrix
    return Limits(bandwidth, 2 * side**3 / seconds_per_call(lambda: matrix @ matrix))
