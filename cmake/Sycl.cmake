# Builds the SYCL back end with CLEAVE_SYCL_COMPILER, and declares it as the target cleave::sycl.
#
# CMake has one C++ compiler for a project, so these are custom commands. The result is a shared
# library because only a SYCL compiler can link device code, and so that the SYCL runtime's folder
# is searched for that library alone. The programs keep their own libstdc++ and OpenMP.

# By default: no fast math; each kernel apart, so that a worker compiles only those that it runs; and
# not Intel's libimf, which could displace the C library's maths for the whole process.
set(CLEAVE_SYCL_FLAGS "-fsycl -fp-model=precise -fsycl-device-code-split=per_kernel -no-intel-lib"
    CACHE STRING "What the SYCL compiler needs to compile and link SYCL, and for which targets")

# Flags that make a compiler based on Clang use g++'s C and C++ libraries, since standard types
# cross between the two.
function(cleave_libraries_of_gxx result)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-libgcc-file-name
                  OUTPUT_VARIABLE libgcc OUTPUT_STRIP_TRAILING_WHITESPACE)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-sysroot
                  OUTPUT_VARIABLE sysroot OUTPUT_STRIP_TRAILING_WHITESPACE)
  cmake_path(GET libgcc PARENT_PATH installation)
  set(${result} --gcc-install-dir=${installation} $<$<BOOL:${sysroot}>:--sysroot=${sysroot}>
      PARENT_SCOPE)
endfunction()

block()
  find_program(compiler ${CLEAVE_SYCL_COMPILER} NO_CACHE REQUIRED)
  cmake_path(GET compiler PARENT_PATH programs)
  cmake_path(SET runtime NORMALIZE ${programs}/../lib)
  separate_arguments(flags UNIX_COMMAND "${CLEAVE_SYCL_FLAGS}")
  cleave_libraries_of_gxx(libraries)
  list(PREPEND flags -O2 -fPIC ${libraries})
  # Clang thinks `this` unused where a generic lambda calls an overloaded member.
  set(warnings -Wall -Wextra -Wno-unused-lambda-capture $<$<BOOL:${CLEAVE_WERROR}>:-Werror>)

  set(source ${PROJECT_SOURCE_DIR}/worker/devices/sycl/sycl_kind.cc)
  set(object ${PROJECT_BINARY_DIR}/sycl_kind.o)
  set(library ${PROJECT_BINARY_DIR}/lib/libcleave_sycl.so)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  add_custom_command(OUTPUT ${object}
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${compiler} ${flags} -std=c++20 -DNDEBUG
            -fvisibility=hidden ${warnings}
            -I${PROJECT_SOURCE_DIR} -MD -MF ${object}.d -c ${source} -o ${object}
    DEPENDS ${source}
    DEPFILE ${object}.d
    COMMENT "Compiling the SYCL back end"
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_command(OUTPUT ${library}
    COMMAND ${compiler} ${flags} -shared ${object} -o ${library} -L${runtime}
            -Wl,-soname,libcleave_sycl.so,-rpath,${runtime},--no-undefined
    DEPENDS ${object}
    COMMENT "Linking the SYCL back end"
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(cleave_sycl DEPENDS ${library})

  add_library(cleave::sycl SHARED IMPORTED)
  set_target_properties(cleave::sycl PROPERTIES
    IMPORTED_LOCATION ${library} IMPORTED_SONAME libcleave_sycl.so)
  add_dependencies(cleave::sycl cleave_sycl)
  install(FILES ${library} DESTINATION lib)
endblock()
list(APPEND CMAKE_INSTALL_RPATH $ORIGIN/../lib)
