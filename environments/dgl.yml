# DGL and its GraphBolt, as benchmark peers.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - dgl=2.3.0=py311*
  - pandas
  - pyarrow
  - pydantic
  - pytorch=2.3.1=cpu_mkl*
  - pyyaml
  - torchdata=0.7.1
