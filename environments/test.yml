# The cluster tests, and PyG as their reference and as a benchmark peer.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - grpcurl=1.9.3
  - mypy=2.3.0
  - psutil=7.2.2
  - pyarrow=23.0.0
  - pyg-lib=0.4.0
  - pytest=9.1.1
  - python=3.11
  - pytorch=2.7.1=cpu_mkl*
  - pytorch_geometric=2.7.0
  - pyyaml=6.0.3
  - safetensors=0.8.0
