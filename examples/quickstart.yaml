# GraphSAGE on two workers. The build generates the graph: 5,000 vertices in six communities.
dataset: quickstart-graph
model: {type: sage, layers: 2, hidden: 64, dropout: 0.5}
sampler: {fanouts: [10, 10]}
train: {epochs: 10, batch_size: 256, lr: 0.01}
parallel: {workers: 2}
