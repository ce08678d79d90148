cleave_library(cleave_coordinator_core
  SOURCES attempt_monitor.cc attempt_plan.cc coordinator.cc coordinator_attempts.cc job_state.cc
          job_store.cc job_table.cc membership.cc rendezvous.cc scheduler.cc
  PUBLIC cleave_job prometheus-cpp::core
  PRIVATE RocksDB::rocksdb-shared absl::log absl::random_random utf8_range::utf8_validity)

cleave_program(cleave-coordinator
  SOURCES grpc_cluster.cc layout_relay.cc main.cc services.cc
  LINK cleave_coordinator_core cleave_daemon)
