"""Seeded tables whose labels or links cannot be predicted, and what chance scores on them."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

HELD_OUT = ("val", "test")
# A score may lie this many standard errors from chance. An honest one lies further once in 16,000.
STANDARD_ERRORS = 4


def write_dataset(folder, nodes=(), edges=()):
    """Writes Parquet files and their manifest, and returns the folder.

    Each of `nodes` and `edges` is a manifest's entry, with a dict of columns as its `file`.
    """
    folder.mkdir()
    manifest = {}
    for section, entries in (("nodes", nodes), ("edges", edges)):
        for index, entry in enumerate(entries):
            name = f"{section}{index}.parquet"
            columns = {
                key: list(values) if np.ndim(values) == 2 else values
                for key, values in entry["file"].items()
            }
            pq.write_table(pa.table(columns), folder / name)
            manifest.setdefault(section, []).append(entry | {"file": name})
    (folder / "dataset.yaml").write_text(yaml.safe_dump(manifest))
    return folder


def rows(table, which):
    return {name: values[which] for name, values in table.items()}


def joined(*tables):
    """The rows of all the tables. If any id is text, all become text."""
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def without(table, *names):
    return {name: values for name, values in table.items() if name not in names}


def reversed_edges(edges):
    return edges | {"src": edges["dst"], "dst": edges["src"]}


def given_splits(random, count):
    return random.choice(["train", *HELD_OUT], count, p=[0.8, 0.1, 0.1])


def vertices(random, count, width=0):
    """Ids from 1000 up, which sort alike as text, with `width` random features if that is not 0."""
    table = {"id": np.arange(count) + 1000}
    if width:
        table["features"] = random.normal(size=(count, width)).astype(np.float32)
    return table


def random_edges(random, ids, count):
    """Uniform pairs in a random order and direction, without loops, repeats or reverses."""
    ends = np.unique(np.sort(random.choice(ids, (2 * count, 2)), axis=1), axis=0)
    ends = random.permuted(random.permutation(ends[ends[:, 0] != ends[:, 1]])[:count], axis=1)
    assert len(ends) == count
    return {"src": ends[:, 0], "dst": ends[:, 1]}


def auc_error(positives, negatives):
    """The standard error of an AUC whose scores are independent of the answers."""
    return math.sqrt((positives + negatives + 1) / (12 * positives * negatives))


def assert_near(score, chance, error, what):
    tolerance = STANDARD_ERRORS * error
    assert abs(score - chance) <= tolerance, f"{what} is {score}, not {chance} ± {tolerance:.3f}"


def assert_links_at_chance(results, pairs):
    """`pairs` is about how many distinct pairs each held-out split has."""
    for split in HELD_OUT:
        score = results.report["metrics"][split]["roc_auc"]
        assert_near(score, 0.5, auc_error(pairs, pairs), f"the {split} AUC")


def warnings_with(results, *words):
    return [text for text in results.report["warnings"] if all(word in text for word in words)]
