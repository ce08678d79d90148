# These speak gRPC. The rest is tested without a network.
set(program attempt_run.cc backup_service.cc best_model.cc grpc_cluster.cc link_service.cc main.cc
            prediction_service.cc sampler_relays.cc served_models.cc services.cc serving.cc
            serving_workers.cc store_outage.cc store_relays.cc stored_steps.cc)

cleave_library(cleave_coordinator_core
  SOURCES .
  EXCEPT ${program}
  PUBLIC cleave_attempt_calls cleave_job cleave_storage prometheus-cpp::core
  PRIVATE RocksDB::rocksdb-shared absl::crc32c absl::log absl::random_random absl::str_format
          utf8_range::utf8_validity)
cleave_program(cleave-coordinator
  SOURCES ${program}
  LINK cleave_coordinator_core cleave_daemon nlohmann_json::nlohmann_json)
