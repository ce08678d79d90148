"""A graph whose edges repeat their ends, so that only ids tell them apart."""

import numpy as np

VERTICES, EDGES, WIDTH = 40, 400, 3


def multigraph(seed):
    """Its edge_index, in no order and with self-loops, and a row of features for each edge."""
    random = np.random.default_rng(seed)
    pairs = random.integers(VERTICES, size=(2, EDGES // 3))
    pairs[1, :5] = pairs[0, :5]
    ends = np.ascontiguousarray(pairs[:, random.integers(pairs.shape[1], size=EDGES)])
    return ends, random.normal(size=(EDGES, WIDTH)).astype(np.float32)
