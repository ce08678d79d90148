cleave_test(server_test
  SOURCES attempt_test.cc coordinator_test.cc jobs_test.cc scheduling_test.cc shares_test.cc
  LINK cleave_coordinator_core RocksDB::rocksdb-shared)
