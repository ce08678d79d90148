"""python -m bench.peers LIBRARY GRAPH_DIR

Loads the graph. Then, for each line [JOB, STEPS] of JSON on standard input, trains on the job's
first STEPS batches and prints a report with Cleave's keys.
"""

import importlib
import json
import sys
from pathlib import Path

import torch

from bench.peers import dataset, training


def main(library: str, folder: Path) -> None:
    # What a library prints must not be taken for a report.
    reports, sys.stdout = sys.stdout, sys.stderr
    module = importlib.import_module(f"bench.peers.{library.lower()}_peer")
    # One after the other, so that the features do not add to the peak of converting the edges.
    graph = module.make_graph(*dataset.read_edges(folder))
    vertices = dataset.read_vertices(folder)
    for line in sys.stdin:
        job, steps = json.loads(line)
        torch.manual_seed(job["train"]["seed"])
        loader = module.make_loader(job, graph, vertices.targets)
        report = training.train(job, vertices, loader, module.Convolutions(job), steps)
        print(json.dumps(report), file=reports, flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
