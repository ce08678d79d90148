set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

set(services backup catalog coordinator graph_store layout links membership prediction rendezvous
             sampler sampling shard worker)
list(TRANSFORM services PREPEND cleave/v1/)
list(APPEND services grpc/health/v1/health)
foreach(name cleave/v1/assignment cleave/v1/checkpoint cleave/v1/columns cleave/v1/dataset
             cleave/v1/job ${services})
  list(APPEND protos ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto)
  list(APPEND message_sources ${generated}/${name}.pb.cc)
  list(APPEND headers ${generated}/${name}.pb.h)
endforeach()
foreach(name ${services})
  list(APPEND service_sources ${generated}/${name}.grpc.pb.cc)
  list(APPEND headers ${generated}/${name}.grpc.pb.h)
endforeach()

add_custom_command(
  OUTPUT ${message_sources} ${service_sources} ${headers}
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated}
          --grpc_out=${generated} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
          ${protos}
  DEPENDS ${protos})

# The Python client in the source tree, as the tests import it. A wheel's build makes its own.
set(descriptors ${PROJECT_SOURCE_DIR}/client/python/cleave/api.binpb)
add_custom_command(
  OUTPUT ${descriptors}
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --include_imports
          --descriptor_set_out=${descriptors} ${protos}
  DEPENDS ${protos})
add_custom_target(python_descriptors ALL DEPENDS ${descriptors})

add_library(cleave_proto STATIC ${message_sources} ${service_sources})
target_include_directories(cleave_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
target_link_libraries(cleave_proto PUBLIC protobuf::libprotobuf gRPC::grpc++)
target_compile_definitions(cleave_proto PRIVATE NDEBUG)
# Bulk data travels as bytes, which the Protobuf library copies, so this code needs no optimising.
target_compile_options(cleave_proto PRIVATE -O0)
# One batch for the messages and one for the stubs. protoc uses three file-local names in every
# file, so each file gets its own by a macro.
set_source_files_properties(${message_sources} PROPERTIES UNITY_GROUP messages)
set_source_files_properties(${service_sources} PROPERTIES UNITY_GROUP stubs)
set_target_properties(cleave_proto PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_MODE GROUP UNITY_BUILD_UNIQUE_ID FILE_ID
  UNITY_BUILD_CODE_BEFORE_INCLUDE [[
#include <google/protobuf/generated_message_reflection.h>
#define JOIN_EXPANDED(a, b) a##b
#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define _static_init2_ JOIN(initialized_, FILE_ID)
#define schemas JOIN(schemas_, FILE_ID)
#define file_default_instances JOIN(instances_, FILE_ID)]])
