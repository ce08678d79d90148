# An item's price. A purchase's message counts for its weight.
dataset: shop/prices.yaml
task: node_regression
model: {type: rgcn, layers: 2, hidden: 32, dropout: 0, edge_weights: true}
train: {epochs: 30, batch_size: 64, lr: 0.01}
