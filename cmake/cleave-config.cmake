# find_package(cleave) gives the target cleave::client.

include(CMakeFindDependencyMacro)
find_dependency(Protobuf CONFIG)
find_dependency(absl CONFIG)
find_dependency(gRPC CONFIG)
find_dependency(OpenSSL)
include(${CMAKE_CURRENT_LIST_DIR}/cleave-targets.cmake)
