cleave_test(graph_store_test SOURCES . LINK cleave_job cleave_store RocksDB::rocksdb-shared)
