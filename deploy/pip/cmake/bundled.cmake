# For `cleave-gpu-test --rebuild`: declares a target for a library that the archive carries.
function(cleave_import_bundled target name)
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH bundle)
  file(GLOB library ${bundle}/lib/lib${name}.so*)
  add_library(${target} SHARED IMPORTED)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION ${library} INTERFACE_INCLUDE_DIRECTORIES ${bundle}/include)
  # It needs the libstdc++ that it was built with, which may be newer than this machine's.
  target_link_libraries(${target} INTERFACE ${ARGN} ${bundle}/lib/libstdc++.so.6)
endfunction()
