if(NOT CLEAVE_ENGINE_ONLY)
  cleave_library(cleave_job SOURCES job/job_config.cc PUBLIC cleave_proto absl::statusor)
  cleave_library(cleave_rpc SOURCES rpc/channel.cc PUBLIC cleave_proto absl::statusor)
  cleave_library(cleave_daemon
    SOURCES rpc/daemon.cc rpc/daemon_flags.cc rpc/lease.cc
    PUBLIC cleave_rpc prometheus-cpp::core absl::log
    PRIVATE prometheus-cpp::pull gRPC::grpc++_reflection CLI11::CLI11 absl::log_initialize
            absl::log_globals absl::random_random)
endif()
