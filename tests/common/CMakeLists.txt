cleave_test(job_config_test SOURCES job_config_test.cc LINK cleave_job)
