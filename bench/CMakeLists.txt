cleave_program(cleave-engine-bench SOURCES engine_bench.cc LINK cleave_training cleave_sampling)

if(NOT CLEAVE_ENGINE_ONLY)
  find_package(benchmark CONFIG REQUIRED)
  cleave_program(cleave-kernel-bench
    SOURCES kernel_bench.cc
    LINK cleave_kernels cleave::torch benchmark::benchmark_main)
endif()
