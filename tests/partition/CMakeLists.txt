cleave_test(partition_test SOURCES . LINK cleave_partition)
