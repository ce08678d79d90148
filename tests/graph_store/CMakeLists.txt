cleave_test(graph_store_test
  SOURCES import_test.cc model_test.cc services_test.cc shards_test.cc storage_test.cc
  LINK cleave_store_services RocksDB::rocksdb-shared)
