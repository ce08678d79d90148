# Added to environment.yml for a CPU build. Thrust (cccl) runs the CUDA sampler on the host.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cccl=3.2.0
  - libtorch=2.10.0=cpu_mkl*
