# Compiler settings.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_link_options(LINKER:--as-needed)

# Most of a small file's compile time goes on the headers of Protobuf, gRPC and the standard library,
# and on the templates that it shares with its neighbours. So a target's files are compiled in
# batches. Two files of one target must therefore not define the same file-local name.
set(CMAKE_UNITY_BUILD ${CLEAVE_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 32)
# Paths in the batches are then the same in every checkout and flavour, so ccache can share them.
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)
# GCC takes a batched file for a header, where a member of a file-local type would be a mistake.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)

# Compile time is mostly spent on code that only moves messages about, so each target picks a level.
set(CLEAVE_OPTIMIZE_HOT -O3 CACHE STRING "Optimisation of loops over edges and features")
set(CLEAVE_OPTIMIZE_PLAIN -O1 CACHE STRING "Optimisation of everything else")

if(CLEAVE_SANITIZE)
  add_compile_options(-fsanitize=${CLEAVE_SANITIZE} -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${CLEAVE_SANITIZE})
  # With these checks, GCC does not take Abseil's comparisons of function pointers for constants.
  add_compile_options(
    $<$<CXX_COMPILER_ID:GNU>:-fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute>)
  # Else Abseil's hash tables get fields that its library, built without the sanitizer, lacks.
  add_compile_definitions(NDEBUG_SANITIZER)
endif()
