"""Python's keywords give the job that a file would."""

import json

import numpy as np
import pytest

from cleave import InvalidInputError
from cleave._settings import flatten, to_config, to_flags


def config_of(**settings):
    return to_config(flatten(settings))


def test_a_modules_arguments_keep_their_types():
    arguments = {"b": (np.int64(4), 4.0, "4"), "K": {"z": None, "é": True}}
    model = config_of(model={"module": "M:C", "args": arguments, "before": "M:B"}).model
    assert model.args == '{"K":{"z":null,"é":true},"b":[4,4.0,"4"]}'
    assert (model.module, model.before.module) == ("M:C", "M:B")
    flags = to_flags(flatten({"model": {"after": {"args": arguments}}}))
    assert flags[0] == f"--set=model.after.args.b={json.dumps([4, 4.0, '4'])}"


def test_one_fanout_is_for_every_layer(python_client, cleave, shop_dataset):
    assert config_of(sampler={"fanouts": np.int64(7)}).sampler.fanout == 7
    _, edge_type, _ = next(iter(python_client.import_dataset(shop_dataset).edge_types))
    settings = {"sampler": {"by_type": {edge_type: 2}}, "train": {"epochs": 1}}
    job = cleave.finish(python_client.submit(shop_dataset, **settings).id).job
    assert job["sampler"]["by_type"][edge_type] == [2] * job["model"]["layers"] != [2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train": {"momentum": 0.9}}, "'train.momentum'; the keys here are: epochs, "),
        ({"train": {"num_epochs": 1}}, "did you mean 'train.epochs'"),
        ({"model": {"residual": True}}, "did you mean 'model.layer.residual'"),
        ({"model": {"args": [4]}}, "it must be a dict of keyword arguments"),
        ({"model": {"args": {"eps": float("nan")}}}, "only finite numbers"),
        ({"model": {"args": {"act": print}}}, "model.args may hold only"),
    ],
)
def test_a_mistake_is_named(settings, message):
    with pytest.raises(InvalidInputError, match=message):
        config_of(**settings)
