cleave_test(partition_test SOURCES methods_test.cc quality_test.cc LINK cleave_partition)
