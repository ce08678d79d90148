"""Learned embeddings are part of a checkpoint, whichever workers go on from it."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from client import Client
from clusters import ServedCluster
from faults import assert_same_from_the_checkpoint, held_at

JOB = {
    "task": "link_prediction",
    "model": {"type": "rgcn", "embedding": 7},
    "link": {"decoder": "distmult"},
    "train": {"epochs": 12, "batch_size": 32, "lr": 0.003, "checkpoint_every": 7},
    "parallel": {"workers": 3},
}


@pytest.mark.parametrize("replaced", [True, False])
def test_a_job_outlives_an_owner_of_embeddings(tmp_path, shop_dataset, replaced):
    with ServedCluster(tmp_path) as cluster:
        cluster.start("coordinator", "--replacement-wait", 60 if replaced else 1)
        cluster.start("store")
        for pair in range(3):
            cluster.start(f"worker-{pair}", "--with-sampler")
        cleave = Client(tmp_path, cluster.address)
        undisturbed = cleave.train(shop_dataset, **JOB)
        job = cleave.submit(shop_dataset, **JOB)
        with held_at(cluster, cleave, job, lambda s: s["checkpoint_step"] > 20, "a checkpoint"):
            cluster.daemons["worker-1"].kill()
            cluster.restart("store")
        if replaced:
            cluster.restart("worker-1")
        results = cleave.finish(job)
        status = cleave.status(job)
    assert status["active_workers"] == (3 if replaced else 2)
    assert_same_from_the_checkpoint(results, undisturbed, status["resumed_step"])
    if replaced:
        assert results.losses == undisturbed.losses
        assert results.model_file.read_bytes() == undisturbed.model_file.read_bytes()
    else:
        saved = (
            load_file(own.model_file)["embeddings.user.weight"] for own in (results, undisturbed)
        )
        np.testing.assert_allclose(*saved, atol=0.02)
