cleave_test(common_test SOURCES . LINK cleave_attempt cleave_sampling cleave_simulated_gpu)
