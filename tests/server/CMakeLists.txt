cleave_test(server_test SOURCES . LINK cleave_coordinator_core RocksDB::rocksdb-shared)
