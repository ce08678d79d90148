# GATv2 in pre-norm residual blocks, trained as a transformer is.
dataset: quickstart-graph
model:
  type: gatv2
  layers: 3
  hidden: 32
  heads: 2
  layer: {normalization: layer, pre_norm: true, residual: true, activation: gelu}
  input_layer: true
  output_layer: true
sampler: {fanout: 5}
train:
  epochs: 4
  batch_size: 256
  optimizer: adamw
  lr: 0.01
  weight_decay: 0.01
  warmup_steps: 10
  schedule: cosine
  clip_norm: 1
