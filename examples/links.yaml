# Who buys what, with a tenth of the pairs held out for validation and a tenth for test.
dataset: shop
task: link_prediction
link: {edge_types: bought, temporal: false}
model: {type: rgcn, layers: 2, hidden: 32, dropout: 0}
train: {epochs: 3, batch_size: 512, lr: 0.01}
parallel: {workers: 2}
