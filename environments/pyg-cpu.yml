# What ./cleave runs a job's modules in, if the user's python3 lacks PyTorch or PyG. The pins are
# those of test.yml.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch=2.7.1=cpu_mkl*
  - pytorch_geometric=2.7.0
