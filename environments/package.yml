# Builds the packages.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - patchelf
  - python=3.11
  - python-build=1.6.1
  - rattler-build=0.63.0
