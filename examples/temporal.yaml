# What is bought next. The latest purchases are held out, and each sees only older ones.
dataset: shop
task: link_prediction
link: {edge_types: bought}
model: {type: rgcn, layers: 2, hidden: 32, dropout: 0}
train: {epochs: 5, batch_size: 256, lr: 0.01}
