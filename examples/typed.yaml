# An item's category, from who bought it and who made it. Users and brands get learned embeddings.
dataset: shop
target: item
model: {type: rgcn, layers: 2, hidden: 32}
sampler: {fanouts: [10, 5], by_type: {made: [-1, -1]}}
train: {epochs: 20, batch_size: 64, lr: 0.01}
eval: {metric: macro_f1}
parallel: {workers: 2}
