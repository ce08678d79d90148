# The class in gated.py, on two workers.
dataset: quickstart-graph
model: {type: torch, module: "gated:GatedConv", layers: 2, hidden: 32}
sampler: {fanout: 10}
train: {epochs: 3, batch_size: 256, lr: 0.01}
parallel: {workers: 2}
