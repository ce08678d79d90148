# All that a kind of device must pass.
cleave_test(device_test GPU
  SOURCES device_test.cc kernel_test.cc layer_kernel_test.cc product_test.cc
  LINK cleave_torch hwy::hwy)
cleave_test(training_test GPU
  SOURCES inference_test.cc row_store_test.cc training_test.cc
  LINK cleave_training cleave_sampling)
cleave_test(allocation_test SOURCES allocation_test.cc LINK cleave_training cleave_sampling)
