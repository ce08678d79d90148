cleave_test(kernel_test GPU SOURCES kernel_test.cc product_test.cc LINK cleave_kernels hwy::hwy)
cleave_test(training_test GPU SOURCES device_test.cc row_store_test.cc training_test.cc LINK cleave_training cleave_sampling)
cleave_test(allocation_test SOURCES allocation_test.cc LINK cleave_training cleave_sampling)
