# DGL and its GraphBolt, as benchmark peers and for the tests of DGL's loader and formats.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - dgl=2.3.0=py311*
  - grpcio
  - pandas=2
  - protobuf
  - pyarrow
  - pydantic
  - pytorch=2.3.1=cpu_mkl*
  - pyyaml
  - torchdata=0.7.1
  - tqdm
