// The CUDA sampler's own source, compiled as C++ for Thrust's host back end.

#include "sampler_service/cuda/cuda_builder.cu"  // NOLINT(bugprone-suspicious-include)
