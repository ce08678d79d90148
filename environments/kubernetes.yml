# An API server on loopback, and Helm, for the chart's tests.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - etcd=3.4.16
  - kubernetes-client=1.34.3
  - kubernetes-helm=4.2.0
  - kubernetes-server=1.34.3
