cleave_test(common_test SOURCES . LINK cleave_attempt cleave_sampling)
