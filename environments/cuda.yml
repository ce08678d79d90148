# Added to environment.yml for a CUDA build.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-cudart-dev
  - cuda-libraries-dev
  - cuda-nvcc
  - cuda-nvtx-dev
  - cuda-version=13.0
  - libtorch=2.10.0=cuda130_mkl*
  - nccl=2.29.3.1
