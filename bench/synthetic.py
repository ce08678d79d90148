"""Generates the reference graph, which at scale 1 is shaped like ogbn-products. Needs only numpy.

Degrees are heavy-tailed, most edges stay within a community, and ids say nothing about either.
A community mostly shares a label, which one vertex's features only hint at.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

FULL_SCALE_VERTICES = 2_449_029
REFERENCE_SCALE = 0.2
FEATURE_WIDTH = 100
CLASS_COUNT = 47
VERTICES_PER_COMMUNITY = 2_000
LOCAL_EDGE_SHARE = 0.85
# Loops and repeats are dropped, which leaves a mean degree of 48.
EDGE_ENDS_PER_VERTEX = 57
LABEL_NOISE = 0.15
SPLITS = ("train", "val", "test")
TRAIN_SHARE, VAL_SHARE = 0.08, 0.016

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Graph:
    # The lower and the higher end of each undirected edge.
    low: Integers
    high: Integers
    features: NDArray[np.float32]
    labels: Integers
    # Indices into SPLITS.
    splits: Integers

    def in_edges(self) -> tuple[Integers, Integers]:
        """Both directions of each edge: each vertex's offset, and its sources in rising order."""
        count = len(self.labels)
        keys = np.concatenate([self.low * count + self.high, self.high * count + self.low])
        keys.sort()
        return np.searchsorted(keys, np.arange(count + 1) * count), keys % count


def match_edge_ends(random: np.random.Generator, community: Integers) -> tuple[Integers, Integers]:
    """A configuration model: each vertex gets edge ends, which are paired at random in pools.

    There is a pool for each community and one for the whole graph. Each edge is returned once.
    """
    count = len(community)
    popularity = np.clip(random.pareto(1.6, count) + 0.5, None, 400)
    degrees = random.multinomial(count * EDGE_ENDS_PER_VERTEX, popularity / popularity.sum())
    ends = random.permutation(np.repeat(np.arange(count), degrees))
    # The narrowest type, as numpy sorts 16 bits by radix.
    pools = community.astype(np.min_scalar_type(-community.max() - 1))
    pool = np.where(random.random(len(ends)) < LOCAL_EDGE_SHARE, pools[ends], -1)
    ends = ends[np.argsort(pool, kind="stable")]
    pairs = np.sort(ends[: len(ends) // 2 * 2].reshape(-1, 2), axis=1)
    keys = np.sort(pairs[:, 0] * count + pairs[:, 1])
    low, high = np.divmod(keys[np.diff(keys, prepend=-1) != 0], count)
    return low[low != high], high[low != high]


def generate(scale: float) -> Graph:
    vertices = max(1, int(FULL_SCALE_VERTICES * scale))
    random = np.random.default_rng(0)
    community = random.permutation(vertices) // VERTICES_PER_COMMUNITY
    low, high = match_edge_ends(random, community)

    labels = random.integers(CLASS_COUNT, size=community.max() + 1)[community]
    noisy = random.random(vertices) < LABEL_NOISE
    labels[noisy] = random.integers(CLASS_COUNT, size=noisy.sum())
    hints = random.normal(scale=0.12, size=(CLASS_COUNT, FEATURE_WIDTH)).astype(np.float32)
    features = random.standard_normal((vertices, FEATURE_WIDTH), dtype=np.float32) + hints[labels]
    splits = np.digitize(random.random(vertices), [TRAIN_SHARE, TRAIN_SHARE + VAL_SHARE])
    return Graph(low, high, features, labels, splits)
