# The functions that declare Cleave's targets.
#
# SOURCES takes files and folders. A folder stands for the sources directly in it, less main.cc and
# those under EXCEPT, so a new file needs no edit here. Those named cuda_* are for CUDA builds only.

function(cleave_configure target optimization)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(${target} PRIVATE NDEBUG)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${optimization};-Wall;-Wextra>"
    "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${CLEAVE_WERROR}>>:-Werror>"
    "$<$<COMPILE_LANGUAGE:CUDA>:-O3;--expt-relaxed-constexpr;--extended-lambda;-lineinfo>"
    "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${CLEAVE_WERROR}>>:-Werror=all-warnings>")
endfunction()

# Keeps files out of the batches.
function(cleave_compile_alone)
  set_source_files_properties(${ARGN} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# For the few files that test CLEAVE_WITH_CUDA. All others compile alike in both flavours.
function(cleave_lists_cuda)
  cleave_compile_alone(${ARGN})
  if(CLEAVE_CUDA)
    set_source_files_properties(${ARGN} PROPERTIES COMPILE_DEFINITIONS CLEAVE_WITH_CUDA)
  endif()
endfunction()

# For the CUDA files that hold Cleave's own kernels. A kernel with a stack frame keeps arguments or
# spilled registers in slow local memory. With CLEAVE_WERROR, one on any architecture fails the build.
function(cleave_forbid_stack_frames)
  if(CLEAVE_WERROR)
    set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS
      -Xptxas=--warn-on-local-memory-usage,--warning-as-error)
  endif()
endfunction()

function(cleave_find_sources result sources except)
  set(files)
  foreach(source ${sources})
    if(NOT IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${source})
      list(APPEND files ${source})
      continue()
    endif()
    cmake_path(SET pattern NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/${source}/*.c[cu])
    file(GLOB found CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${pattern})
    list(FILTER found EXCLUDE REGEX "(^|/)main.cc$")
    list(REMOVE_ITEM found "" ${except})
    foreach(file ${found})
      if(NOT file MATCHES "(^|/)cuda_[^/]*$")
        list(APPEND files ${file})
      elseif(CLEAVE_CUDA)
        list(APPEND files ${file})
        cleave_compile_alone(${file})
      endif()
    endforeach()
  endforeach()
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# cleave_library(NAME [HOT] SOURCES ... [EXCEPT ...] [HOT_SOURCES ...] [PUBLIC ...] [PRIVATE ...])
# HOT optimises all of it fully. HOT_SOURCES does so for some files, which form the target NAME_hot.
function(cleave_library name)
  cmake_parse_arguments(ARG HOT "" "SOURCES;EXCEPT;HOT_SOURCES;PUBLIC;PRIVATE" ${ARGN})
  cleave_find_sources(sources "${ARG_SOURCES}" "${ARG_EXCEPT};${ARG_HOT_SOURCES}")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  if(ARG_HOT)
    cleave_configure(${name} ${CLEAVE_OPTIMIZE_HOT})
  else()
    cleave_configure(${name} ${CLEAVE_OPTIMIZE_PLAIN})
  endif()
  if(ARG_HOT_SOURCES)
    add_library(${name}_hot OBJECT ${ARG_HOT_SOURCES})
    target_link_libraries(${name}_hot PRIVATE ${ARG_PUBLIC} ${ARG_PRIVATE})
    cleave_configure(${name}_hot ${CLEAVE_OPTIMIZE_HOT})
    target_sources(${name} PRIVATE $<TARGET_OBJECTS:${name}_hot>)
  endif()
endfunction()

# cleave_program(NAME SOURCES ... [EXCEPT ...] LINK ...)
function(cleave_program name)
  cmake_parse_arguments(ARG "" "" "SOURCES;EXCEPT;LINK" ${ARGN})
  cleave_find_sources(sources "${ARG_SOURCES}" "${ARG_EXCEPT}")
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARG_LINK} $<TARGET_NAME_IF_EXISTS:thread_sanitizer_support>)
  cleave_configure(${name} ${CLEAVE_OPTIMIZE_PLAIN})
endfunction()

# cleave_test(NAME [GPU] SOURCES ... [EXCEPT ...] LINK ...): a GoogleTest program, built by the
# target `tests`, and by `gpu_tests` if some of its cases run on a GPU.
add_custom_target(tests)
add_custom_target(gpu_tests)
function(cleave_test name)
  cmake_parse_arguments(ARG GPU "" "SOURCES;EXCEPT;LINK" ${ARGN})
  cleave_find_sources(sources "${ARG_SOURCES}" "${ARG_EXCEPT}")
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARG_LINK} GTest::gmock GTest::gtest_main)
  cleave_configure(${name} -O0)
  add_dependencies(tests ${name})
  if(ARG_GPU)
    add_dependencies(gpu_tests ${name})
  endif()
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()
