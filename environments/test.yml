# The cluster tests, the Python client and its extras, and their references: PyG, OGB and SciPy. The manual
# also runs MLflow, Optuna and TensorBoard.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cloudpickle
  - grpcio=1.73.1
  - grpcurl=1.9.3
  - hatchling
  - mlflow-skinny=3.10.1
  - mypy=2.3.0
  - ogb=1.3.6
  - optuna=4.8.0
  - pandas
  - polars
  - protobuf=6.31.1
  - psutil=7.2.2
  - pyarrow=23.0.0
  - pyg-lib=0.4.0
  - pytest=9.1.1
  - pytest-xdist=3.8.0
  - python=3.11
  - pytorch=2.7.1=cpu_mkl*
  - pytorch_geometric=2.7.0
  - pyyaml=6.0.3
  - safetensors=0.8.0
  - scipy
  - seaweedfs=4.18
  - sentence-transformers=5.3.0
  - tensorboard=2.20.0
  - tqdm
