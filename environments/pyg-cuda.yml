# As pyg-cpu.yml, for a CUDA build. Modules run in a process of their own, so this PyTorch need not
# match the libtorch of cuda.yml.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version=12.9
  - python=3.13
  - pytorch=2.10.0=cuda129_mkl*
  - pytorch_geometric=2.7.0
