#pragma once

// Marks per-element logic that the CPU and CUDA paths share.
#ifdef __CUDACC__
#define CLEAVE_HOST_DEVICE __host__ __device__
#else
#define CLEAVE_HOST_DEVICE
#endif
