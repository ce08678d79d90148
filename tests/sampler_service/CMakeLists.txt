cleave_test(sampler_test GPU
  SOURCES cuda_builder_on_host.cc cuda_builder_test.cc distribution_test.cc edge_split_test.cc
          link_test.cc sampler_test.cc
  LINK cleave_sampling)
target_include_directories(sampler_test SYSTEM PRIVATE ${THRUST_INCLUDE_DIR})
target_compile_definitions(sampler_test PRIVATE THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
