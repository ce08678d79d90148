# Compiler settings, and the functions that declare Cleave's targets.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_link_options(LINKER:--as-needed)

# Compile time is mostly spent on code that only moves messages about, so each target picks a level.
set(CLEAVE_OPTIMIZE_HOT -O3 CACHE STRING "Optimisation of loops over edges and features")
set(CLEAVE_OPTIMIZE_PLAIN -O1 CACHE STRING "Optimisation of everything else")

function(cleave_configure target optimization)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(${target} PRIVATE NDEBUG $<$<BOOL:${CLEAVE_CUDA}>:CLEAVE_WITH_CUDA>)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${optimization};-Wall;-Wextra>"
    "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${CLEAVE_WERROR}>>:-Werror>"
    "$<$<COMPILE_LANGUAGE:CUDA>:-O3;--expt-relaxed-constexpr;--extended-lambda;-lineinfo>"
    "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${CLEAVE_WERROR}>>:-Werror=all-warnings>")
endfunction()

# cleave_library(NAME [HOT] SOURCES ... [PUBLIC ...] [PRIVATE ...])
function(cleave_library name)
  cmake_parse_arguments(ARG HOT "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  if(ARG_HOT)
    cleave_configure(${name} ${CLEAVE_OPTIMIZE_HOT})
  else()
    cleave_configure(${name} ${CLEAVE_OPTIMIZE_PLAIN})
  endif()
endfunction()

# cleave_program(NAME SOURCES ... LINK ...)
function(cleave_program name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  cleave_configure(${name} ${CLEAVE_OPTIMIZE_PLAIN})
endfunction()

# cleave_test(NAME [GPU] SOURCES ... LINK ...): a GoogleTest program, built by the target `tests`,
# and by `gpu_tests` if some of its cases run on a GPU.
add_custom_target(tests)
add_custom_target(gpu_tests)
function(cleave_test name)
  cmake_parse_arguments(ARG GPU "" "SOURCES;LINK" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LINK} GTest::gmock GTest::gtest_main)
  cleave_configure(${name} -O0)
  add_dependencies(tests ${name})
  if(ARG_GPU)
    add_dependencies(gpu_tests ${name})
  endif()
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()
