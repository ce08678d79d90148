set(program backup_service.cc main.cc preview_service.cc remote_shards.cc shard_service.cc
            upkeep.cc)
# Only these loop over edges or rows.
file(GLOB hot CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} import/*.cc scratch/*.cc)
list(APPEND hot append/changed_edges.cc compaction/merge_layers.cc edge_attributes.cc
     edge_feature_reads.cc graph_reads.cc in_edge_reader.cc survey/edge_survey.cc
     tables/foreign_keys.cc tables/target_table.cc)

cleave_library(cleave_store
  SOURCES . append compaction survey tables
  EXCEPT ${program}
  HOT_SOURCES ${hot}
  PUBLIC cleave_columns cleave_proto cleave_scratch cleave_storage absl::flat_hash_map
         absl::statusor prometheus-cpp::core
  PRIVATE cleave_edge_split cleave_job RocksDB::rocksdb-shared absl::crc32c absl::log
          absl::random_random absl::time
          utf8_range::utf8_validity ${XXHASH_LIBRARY})
cleave_program(cleave-store SOURCES ${program} LINK cleave_store cleave_daemon)
