# Completes triples of every edge type: DistMult, against all entities of the right type.
dataset: shop
task: link_prediction
link: {decoder: distmult, negatives: -1, temporal: false}
model: {type: rgcn, layers: 1, hidden: 32, bases: 2}
sampler: {fanouts: [-1]}
train: {epochs: 5, batch_size: 512, lr: 0.01}
