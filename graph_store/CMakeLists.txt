cleave_library(cleave_store_input HOT
  SOURCES import/adjacency.cc import/chunk_columns.cc import/feature_rounding.cc
          import/input_graph.cc import/value_dictionary.cc names.cc
  PUBLIC cleave_proto absl::statusor absl::flat_hash_map
  PRIVATE utf8_range::utf8_validity)
cleave_library(cleave_store_core
  SOURCES block_writer.cc checkpoints.cc database.cc datasets.cc graph_reads.cc
          import/graph_writer.cc layouts.cc objects.cc results.cc shards.cc
  PUBLIC cleave_store_input
  PRIVATE cleave_job RocksDB::rocksdb-shared absl::log absl::random_random absl::time)
cleave_library(cleave_store_services
  SOURCES services.cc
  PUBLIC cleave_store_core prometheus-cpp::core
  PRIVATE absl::log)
cleave_program(cleave-store SOURCES main.cc shard_service.cc LINK cleave_store_services cleave_daemon)
