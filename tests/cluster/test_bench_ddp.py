"""The benchmark against DDP sends both systems through its cable. Nothing here is timed."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist

from bench import ddp, reference_graph
from bench.ddp import projection
from bench.jobs import reference_job
from bench.peers.ddp import RemoteFeatures, Sage, gloo_group
from processes import PROGRAM


def test_both_systems_rows_pass_through_the_cable(tmp_path, monkeypatch):
    monkeypatch.setenv("CLEAVE_BIN", str(PROGRAM))
    reference_graph.write(tmp_path / "graph", 0.002)
    outcome = ddp.run(tmp_path / "graph", rounds=1, steps=1, megabits=[10_000])
    assert outcome.misses == []
    assert [len(turns) for turns in outcome.figures["link_bytes"].values()] == [2, 2]
    # Without the zeros of the hidden rows, and of their gradients, under 60% of the bytes are left.
    link, rows = (outcome.figures[key][ddp.CLEAVE][0] for key in ("link_bytes", "row_bytes"))
    all_reduce = 2 * projection.weight_bytes(100, 47)
    assert link - all_reduce < 0.6 * rows
    assert "not a measurement" in outcome.markdown


def test_a_rank_gets_the_rows_that_the_other_holds():
    torch.manual_seed(0)
    features, parts, store = torch.randn(50, 3), torch.randint(2, (50,)), dist.HashStore()
    # In the second batch, rank 0 needs no remote row.
    batches = [torch.randperm(50)[:30], (parts == 0).nonzero()[:, 0]]

    def gathered(rank):
        own = RemoteFeatures(features, parts == rank, gloo_group(store, rank, "127.0.0.1"))
        rows = [own.gather(batch) for batch in batches]
        assert own.rows_fetched == (parts[torch.cat(batches)] != rank).sum()
        return rows

    with ThreadPoolExecutor(2) as pool:
        for rows in pool.map(gathered, range(2)):
            assert torch.equal(torch.cat(rows), features[torch.cat(batches)])


def test_the_projection_is_the_arithmetic_that_it_states():
    def weight_bytes(features, classes):
        model = Sage(reference_job("", 1), features, classes)
        return sum(weights.nbytes for weights in model.parameters())

    measured = projection.Measured(0.5, 10e6, {2: 0.1})
    projected = projection.project(measured, gpus=8, cut=0.2)
    assert projected.sent_bytes == pytest.approx(25.6e6 + 1.75 * weight_bytes(128, 172))
    assert projected.link_seconds == pytest.approx(projected.sent_bytes / 16e9)
    assert (projected.compute_seconds, projected.steps) == (pytest.approx(0.0256), 147)
