# Intel's SYCL compiler and its OpenCL runtime for CPUs, which are under Intel's own licence. A SYCL
# build compiles only worker/devices/sycl with them, and takes all else from the cpu environment.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - dpcpp_impl_linux-64=2025.3.2
  - intel-opencl-rt=2025.3.2
