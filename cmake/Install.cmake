# What `cmake --install` puts in a prefix: the programs, the C++ client, the protocol and examples.

include(CMakePackageConfigHelpers)

# The programs find each other in one folder, and their libraries where they were built against.
set(programs cleave cleave-coordinator cleave-store cleave-sampler cleave-worker cleave-make-graph)
set_target_properties(${programs} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ${programs} DESTINATION bin)

foreach(name client rpc proto)
  set_target_properties(cleave_${name} PROPERTIES EXPORT_NAME ${name})
endforeach()
target_compile_features(cleave_client INTERFACE cxx_std_20)
install(TARGETS cleave_client cleave_rpc cleave_proto EXPORT cleave
        DESTINATION lib INCLUDES DESTINATION include)
install(FILES client/client.h common/rpc/security.h DESTINATION include/cleave)
install(DIRECTORY ${PROJECT_BINARY_DIR}/generated/cleave DESTINATION include
        FILES_MATCHING PATTERN "*.h")
install(EXPORT cleave NAMESPACE cleave:: FILE cleave-targets.cmake DESTINATION lib/cmake/cleave)
# Programs written against a release work with every later one.
write_basic_package_version_file(cleave-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/cleave-config.cmake ${PROJECT_BINARY_DIR}/cleave-config-version.cmake
        DESTINATION lib/cmake/cleave)

install(DIRECTORY proto/cleave DESTINATION share/cleave/proto)
install(DIRECTORY examples DESTINATION share/cleave
        FILES_MATCHING PATTERN "*.yaml" PATTERN "*.csv" PATTERN "*.py" PATTERN "cpp" EXCLUDE)
