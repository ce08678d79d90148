# Finds every dependency. The engine needs only libtorch, OpenMP, Highway and GoogleTest.

if(NOT CLEAVE_ENGINE_ONLY)
  # Before Torch, which would otherwise load CMake's own, older description of Protobuf.
  find_package(Protobuf CONFIG REQUIRED)
  foreach(package absl gRPC RocksDB Arrow Parquet prometheus-cpp yaml-cpp CLI11 nlohmann_json)
    find_package(${package} CONFIG REQUIRED)
  endforeach()
  find_package(OpenSSL REQUIRED)
  find_package(ZLIB REQUIRED)
  find_library(ZIP_LIBRARY zip REQUIRED)
  find_library(ICONV_LIBRARY iconv REQUIRED)
  find_library(XXHASH_LIBRARY xxhash REQUIRED)
  find_library(METIS_LIBRARY metis REQUIRED)
  find_path(METIS_INCLUDE_DIR metis.h REQUIRED)
endif()
find_package(OpenMP REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(GTest CONFIG REQUIRED)

if(CLEAVE_CUDA)
  # Machine code for Turing, Ampere and Hopper; newer GPUs compile the PTX when they load it.
  set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "GPU architectures")
  set(CMAKE_CUDA_STANDARD 20)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
endif()

# libtorch is found by its files. Its CMake package would take over the CUDA flags of the whole
# project, and differs between conda's build and pip's.
set(CLEAVE_SITE_PACKAGES "" CACHE PATH "Use the PyTorch and NCCL that pip put in this folder")
if(CLEAVE_SITE_PACKAGES)
  set(torch_search NO_DEFAULT_PATH PATH_SUFFIXES include lib
      PATHS ${CLEAVE_SITE_PACKAGES}/torch ${CLEAVE_SITE_PACKAGES}/nvidia/nccl)
endif()
find_path(TORCH_INCLUDE_DIR ATen/ATen.h ${torch_search} REQUIRED)
add_library(cleave::torch INTERFACE IMPORTED)
target_include_directories(cleave::torch INTERFACE
  ${TORCH_INCLUDE_DIR} ${TORCH_INCLUDE_DIR}/torch/csrc/api/include)
target_compile_definitions(cleave::torch INTERFACE USE_C10D_GLOO)
if(CLEAVE_SITE_PACKAGES)
  # Only for ccache, which is told to overlook -isystem, and would give objects for another PyTorch.
  target_compile_definitions(cleave::torch INTERFACE
    $<$<COMPILE_LANGUAGE:CXX>:CLEAVE_TORCH_HEADERS="${TORCH_INCLUDE_DIR}">)
endif()
set(torch_libraries c10 torch_cpu)
if(CLEAVE_CUDA)
  target_compile_definitions(cleave::torch INTERFACE USE_C10D_NCCL)
  list(APPEND torch_libraries c10_cuda torch_cuda)
  find_path(NCCL_INCLUDE_DIR nccl.h ${torch_search} REQUIRED)
  target_include_directories(cleave::torch INTERFACE ${NCCL_INCLUDE_DIR})
  # pip's has only the versioned name.
  find_library(NCCL_LIBRARY libnccl.so.2 ${torch_search} REQUIRED)
  target_link_libraries(cleave::torch INTERFACE CUDA::cudart ${NCCL_LIBRARY})
endif()
foreach(library ${torch_libraries})
  find_library(TORCH_${library} ${library} ${torch_search} REQUIRED)
  # These register operators when loaded, whether or not a symbol of theirs is used.
  target_link_libraries(cleave::torch INTERFACE
    "-Wl,--push-state,--no-as-needed" ${TORCH_${library}} "-Wl,--pop-state")
endforeach()
