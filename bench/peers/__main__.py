"""python -m bench.peers LIBRARY GRAPH_DIR

Loads the graph. Then, for each line [JOB, STEPS] of JSON on standard input, trains on the job's
first STEPS batches and prints a report with Cleave's keys.
"""

import importlib
import sys
from pathlib import Path

from bench.jobs import Job, Report
from bench.peers import dataset, training


def main(library: str, folder: Path) -> None:
    # What a library prints must not be taken for a report.
    reports, sys.stdout = sys.stdout, sys.stderr
    module = importlib.import_module(f"bench.peers.{library.lower()}_peer")
    # One after the other, so that the features do not add to the peak of converting the edges.
    graph = module.make_graph(*dataset.read_edges(folder))
    vertices = dataset.read_vertices(folder)

    def train(job: Job, steps: int) -> Report:
        loader = module.make_loader(job, graph, vertices.targets)
        return training.train(job, vertices, loader, module.Convolutions(job), steps)

    training.answer_requests(train, reports)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
