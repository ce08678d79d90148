# The CUDA builder's tests are named, since they run in every build: Thrust can target the host.
set(on_host cuda_builder_on_host.cc cuda_builder_test.cc)
cleave_test(sampler_test GPU SOURCES . ${on_host} EXCEPT ${on_host} LINK cleave_sampling)
cleave_compile_alone(cuda_builder_on_host.cc)
target_include_directories(sampler_test SYSTEM PRIVATE ${THRUST_INCLUDE_DIR})
target_compile_definitions(sampler_test PRIVATE THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
