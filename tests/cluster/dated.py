"""A small shop whose rows have times, and what a seed may see of it."""

from collections import Counter

import numpy as np
import pandas as pd

USERS, ITEMS = 20, 30
BUYS, LIKES, LEADS = ("item", "buys", "user"), ("user", "likes", "item"), ("item", "leads", "item")
COUNTS = {"user": USERS, "item": ITEMS}
END = 40


class Dated:
    """Items and two edge types have times, which often tie. Edges repeat, and some are loops."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)
        self.born = random.integers(END, size=ITEMS)
        self.edges = {
            kind: pd.DataFrame(
                {
                    "src": random.integers(COUNTS[kind[0]], size=150),
                    "dst": random.integers(COUNTS[kind[2]], size=150),
                    "id": np.arange(150),
                    "weight": np.arange(1.0, 151),
                }
                | ({} if kind == LIKES else {"time": random.integers(END, size=150)})
            )
            for kind in (BUYS, LIKES, LEADS)
        }
        self.targets = pd.DataFrame(
            {
                "id": np.tile(np.arange(USERS), 3),
                "time": np.repeat([10, 20, 30], USERS),
                "label": random.choice([2, 5, 7], 3 * USERS),
                "split": np.repeat(["train", "train", "test"], USERS),
            }
        )

    def tables(self):
        # Backwards, so that an index is not a stable id.
        users = pd.DataFrame({"id": np.arange(USERS), "age": np.arange(USERS) / 2})
        items = pd.DataFrame({"id": np.arange(ITEMS), "cost": 0.5, "time": self.born})
        return {
            "nodes": {"user": users[::-1], "item": items[::-1]},
            "edges": self.edges,
            "targets": {"user": self.targets},
        }

    @staticmethod
    def ids(name, indices):
        return COUNTS[name] - 1 - np.asarray(indices)

    def visible(self, kind, vertex, time, window=None):
        """By id, when each in-edge that may be seen at `time` appeared, or -1 for always."""
        edges = self.edges[kind]
        since = edges["time"].to_numpy() if "time" in edges else np.full(len(edges), -1)
        if kind[0] == "item":
            since = np.maximum(since, self.born[edges["src"]])
        seen = (edges["dst"].to_numpy() == vertex) & (since <= time)
        if window and kind != LIKES:
            seen &= since > time - window
        return {int(edge): int(since[edge]) for edge in np.flatnonzero(seen)}

    def check_picks(self, kind, vertex, time, picks, fanout, *, last, window=None):
        visible = self.visible(kind, vertex, time, window)
        assert Counter(picks) <= Counter(visible.keys())
        assert len(picks) == (len(visible) if fanout < 0 else min(fanout, len(visible)))
        if last:
            latest = sorted(visible.values(), reverse=True)[: len(picks)]
            assert sorted(map(visible.get, picks), reverse=True) == latest


def check_dgl_blocks():
    """Runs in DGL's environment."""
    import dgl

    import cleave
    import cleave.dgl

    shop = Dated(0)
    stored = cleave.import_dataset(**shop.tables())
    labels = shop.targets.set_index(["id", "time"])["label"]
    for strategy in ("uniform", "last"):
        seeds = {"item": np.arange(ITEMS), "user": "train"}
        options = {"temporal_strategy": strategy, "with_edge_ids": True, "shuffle": True, "seed": 0}
        asked = Counter()
        for _, outputs, blocks in cleave.dgl.DataLoader(
            stored, seeds, [2, 3], batch_size=23, **options
        ):
            users, items = (blocks[-1].dstnodes[name].data for name in COUNTS)
            targets = list(
                zip(shop.ids("user", outputs["user"]), users["seed_time"].tolist(), strict=True)
            )
            asked.update(targets)
            assert users["label"].tolist() == [labels[target] for target in targets]
            assert (
                items["seed_time"].tolist() == shop.born[shop.ids("item", outputs["item"])].tolist()
            )
            assert items["time"].tolist() == items["seed_time"].tolist()
            for block, fanout in zip(blocks, (2, 3), strict=True):
                for kind, edges in shop.edges.items():
                    sources, destinations = (ends.numpy() for ends in block.edges(etype=kind))
                    one, other = block.srcnodes[kind[0]].data, block.dstnodes[kind[2]].data
                    picks = block.edges[kind].data[dgl.EID].numpy()
                    times = other["seed_time"].numpy()
                    assert np.array_equal(one["seed_time"].numpy()[sources], times[destinations])
                    ids = shop.ids(kind[0], one[dgl.NID])
                    assert np.array_equal(ids[sources], edges["src"][picks])
                    if kind != LIKES:
                        assert np.array_equal(block.edges[kind].data["time"], edges["time"][picks])
                    for row, vertex in enumerate(shop.ids(kind[2], other[dgl.NID])):
                        own = picks[destinations == row].tolist()
                        last = strategy == "last"
                        shop.check_picks(kind, vertex, times[row], own, fanout, last=last)
            users = blocks[0].srcnodes["user"].data
            rows = list(zip(users[dgl.NID].tolist(), users["seed_time"].tolist(), strict=True))
            assert len(set(rows)) == len(rows)
        assert asked == Counter((user, time) for user in range(USERS) for time in (10, 20))

    plain = cleave.import_dataset(edges={"src": [1, 2, 3], "dst": [0, 0, 0], "time": [1, 2, 3]})
    ((_, _, (block,)),) = cleave.dgl.DataLoader(
        plain, [0, 0], [-1], input_time=[1, 2], batch_size=2
    )
    assert block.in_degrees().tolist() == [1, 2]
