"""python -m bench.peers.callers ADDRESS JOB CALLERS

Standard input has a JSON list of lists of ids. That many threads, each with a connection of its
own, share those calls of Predict. It prints each call's seconds, and those of them all.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc

from cleave._protocol import method_named

DEADLINE_SECONDS = 600
OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]


def main(address: str, job: str, callers: int) -> None:
    path, request, response = method_named("PredictionService.Predict")
    requests = [request(ids=ids, model_job_id=job) for ids in json.load(sys.stdin)]
    channels = [grpc.insecure_channel(address, OPTIONS) for _ in range(callers)]
    for channel in channels:
        grpc.channel_ready_future(channel).result(DEADLINE_SECONDS)

    def call_share(caller: int) -> list[float]:
        predict = channels[caller].unary_unary(path, request.SerializeToString, response.FromString)
        seconds = []
        for own in requests[caller::callers]:
            started = time.perf_counter()
            predict(own, timeout=DEADLINE_SECONDS)
            seconds.append(time.perf_counter() - started)
        return seconds

    started = time.perf_counter()
    with ThreadPoolExecutor(callers) as pool:
        calls = [seconds for share in pool.map(call_share, range(callers)) for seconds in share]
    print(json.dumps({"calls": calls, "all": time.perf_counter() - started}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
