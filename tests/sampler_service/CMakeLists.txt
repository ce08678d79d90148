cleave_test(sampler_test GPU SOURCES . LINK cleave_sampling cleave_simulated_gpu)
