# Whether an item is a gift, and whether it is seasonal, which few are.
dataset: shop/tags.yaml
task: multilabel_classification
model: {type: rgat, layers: 2, hidden: 32, heads: 2, dropout: 0}
train: {epochs: 30, batch_size: 64, lr: 0.01, weight_decay: 0.002, balanced: true}
eval: {metric: roc_auc}
