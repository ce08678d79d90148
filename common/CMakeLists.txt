cleave_library(cleave_scratch SOURCES graph/scratch_file.cc)
cleave_library(cleave_cgroup SOURCES device/cgroup.cc)
cleave_library(cleave_model SOURCES model)
cleave_library(cleave_edge_split SOURCES graph/edge_split.cc graph/time_cuts.cc)
cleave_library(cleave_graph
  SOURCES device graph
  EXCEPT device/cgroup.cc graph/edge_split.cc graph/scratch_file.cc graph/time_cuts.cc
  PUBLIC cleave_cgroup cleave_edge_split cleave_scratch OpenMP::OpenMP_CXX
         $<$<BOOL:${CLEAVE_CUDA}>:CUDA::cudart>)
cleave_lists_cuda(device/device_kinds.cc)

if(NOT CLEAVE_ENGINE_ONLY)
  cleave_library(cleave_columns
    SOURCES columns
    HOT_SOURCES columns/row_encoder.cc columns/words.cc
    PUBLIC cleave_proto absl::flat_hash_map absl::statusor)
  cleave_library(cleave_job
    SOURCES checkpoint job job/model_files job/planning job/validation
    PUBLIC cleave_columns cleave_model cleave_proto absl::flat_hash_set absl::statusor
    PRIVATE absl::crc32c nlohmann_json::nlohmann_json)
  cleave_library(cleave_storage
    SOURCES storage
    PUBLIC absl::statusor
    PRIVATE RocksDB::rocksdb-shared absl::crc32c absl::log)
  cleave_library(cleave_rpc
    SOURCES rpc/channel.cc rpc/secret_files.cc rpc/security.cc rpc/sha256.cc
    PUBLIC cleave_proto absl::statusor
    PRIVATE OpenSSL::Crypto absl::log)
  cleave_library(cleave_daemon
    SOURCES rpc/daemon.cc rpc/daemon_flags.cc rpc/daemon_metrics.cc rpc/device_watch.cc rpc/lease.cc
    PUBLIC cleave_rpc prometheus-cpp::core absl::log
    PRIVATE prometheus-cpp::pull gRPC::grpc++_reflection CLI11::CLI11 absl::log_initialize
            absl::log_globals absl::random_random)
  cleave_library(cleave_attempt_calls SOURCES rpc/attempt_calls.cc PUBLIC cleave_job cleave_rpc)
  cleave_library(cleave_attempt
    SOURCES rpc/batch_stream.cc rpc/graph_reader.cc rpc/shard_reader.cc rpc/store_client.cc
    PUBLIC cleave_attempt_calls cleave_graph)
endif()
