# Parsing gRPC's, Protobuf's and GoogleTest's headers is most of a small file's compile time, so the
# targets that use them share a precompiled header. clang-tidy goes without it, and so still finds a
# missing #include. A header serves one level of optimisation, so files that get -O3 skip it.

set(library_headers
  <algorithm> <filesystem> <functional> <map> <mutex> <ranges> <span> <thread>
  <absl/status/statusor.h> <absl/strings/str_cat.h> <absl/strings/str_format.h>
  <google/protobuf/generated_message_reflection.h> <google/protobuf/map_field.h>
  <google/protobuf/message.h> <grpcpp/grpcpp.h> <grpcpp/impl/proto_utils.h>
  <grpcpp/support/method_handler.h>)

# share_header(NAME OPTIMIZATION HEADERS ... LINK ... TARGETS ...)
function(share_header name optimization)
  cmake_parse_arguments(ARG "" "" "HEADERS;LINK;TARGETS" ${ARGN})
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/${name}.cc)
  target_link_libraries(${name} PRIVATE protobuf::libprotobuf gRPC::grpc++ ${ARG_LINK})
  cleave_configure(${name} ${optimization})
  target_precompile_headers(${name} PRIVATE ${ARG_HEADERS})
  foreach(target ${name} ${ARG_TARGETS})
    # GCC takes the header only where these agree, and ccache needs the last.
    target_compile_options(${target} PRIVATE -fPIC -fopenmp -fpch-preprocess)
  endforeach()
  foreach(target ${ARG_TARGETS})
    target_precompile_headers(${target} REUSE_FROM ${name})
  endforeach()
endfunction()

share_header(service_header ${CLEAVE_OPTIMIZE_PLAIN}
  HEADERS ${library_headers}
  TARGETS cleave_attempt cleave_client cleave_client_files cleave_columns cleave_commands
          cleave_coordinator_core cleave_daemon cleave_job cleave_local_cluster cleave_rpc
          cleave_sampler_service cleave_store_core cleave_store_database cleave_store_services
          cleave_study
          cleave cleave-coordinator cleave-sampler cleave-store cleave-worker)
share_header(test_header -O0
  HEADERS ${library_headers} <gmock/gmock.h>
  LINK GTest::gmock
  TARGETS client_files_test graph_store_test job_config_test server_test)
