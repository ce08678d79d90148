cleave_library(cleave_kernels HOT SOURCES kernels PUBLIC cleave_graph PRIVATE hwy::hwy)
# Highway has each of these include itself once for each instruction set.
cleave_compile_alone(kernels/simd_bf16.cc kernels/simd_matmul.cc kernels/simd_packing.cc
                     kernels/simd_rows.cc kernels/simd_sparse.cc)
# Without errno to set, the compiler can use vector square roots.
target_compile_options(cleave_kernels PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno>)

# The only code that includes libtorch.
cleave_library(cleave_torch SOURCES collectives devices PUBLIC cleave_kernels PRIVATE cleave::torch)
cleave_lists_cuda(collectives/collectives.cc devices/device.cc)
cleave_forbid_stack_frames(devices/cuda_device.cu)
target_link_libraries(cleave_torch PRIVATE $<$<BOOL:${CLEAVE_CUDA}>:CUDA::cublasLt>)
target_include_directories(cleave_torch SYSTEM PRIVATE collectives/gloo_declarations)
if(CLEAVE_SYCL_COMPILER)
  set_property(SOURCE devices/device.cc APPEND PROPERTY COMPILE_DEFINITIONS CLEAVE_WITH_SYCL)
  target_link_libraries(cleave_torch PRIVATE cleave::sycl)
endif()

cleave_library(cleave_training
  SOURCES . models tasks
  HOT_SOURCES edge_blocks.cc inference.cc tasks/recommender.cc
  PUBLIC cleave_model cleave_torch)

if(NOT CLEAVE_ENGINE_ONLY)
  cleave_library(cleave_python_modules
    SOURCES torch
    PUBLIC cleave_training nlohmann_json::nlohmann_json
    PRIVATE absl::strings)
  cleave_embed_zip(cleave_python_modules torch/host worker/torch/host_program.h HostProgram)
  cleave_program(cleave-worker
    SOURCES service service/main.cc
    LINK cleave_python_modules cleave_attempt cleave_daemon cleave_sampler_service)
endif()
