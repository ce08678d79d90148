# It takes the driver's name, since libtorch opens libcuda.so.1 to ask one question.
add_library(cuda_stand_in SHARED cublas_lt.cc machine.cc mailbox.cc nccl.cc runtime.cc)
set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_include_directories(cuda_stand_in SYSTEM PUBLIC
  ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})
cleave_configure(cuda_stand_in -O0)

# The stand-in is linked first, so that its functions win over the real ones.
cleave_test(cuda_faults_test
  SOURCES cuda_device_test.cc cuda_nccl_test.cc
  LINK cuda_stand_in cleave_torch cleave::torch)
