# All that a kind of device must pass.
set(device_tests device_test.cc hub_test.cc kernel_test.cc layer_kernel_test.cc matmul_test.cc
                 packing_test.cc wide_row_test.cc)
cleave_test(device_test GPU SOURCES ${device_tests} LINK cleave_simulated_gpu hwy::hwy)
cleave_test(training_test GPU
  SOURCES .
  EXCEPT ${device_tests} allocation_test.cc
  LINK cleave_training cleave_simulated_gpu)
# A program of its own, since it replaces the allocator.
cleave_test(allocation_test SOURCES allocation_test.cc LINK cleave_training cleave_simulated_gpu)
