cleave_library(cleave_fuzz_targets SOURCES targets.cc
  PUBLIC cleave_client_files Arrow::arrow_shared)
cleave_test(mutation_test SOURCES mutation_test.cc LINK cleave_fuzz_targets)

# In every build, so that the linter sees it. Only Clang links it.
cleave_program(cleave-fuzzer SOURCES fuzzer.cc LINK cleave_fuzz_targets)
if(CLEAVE_FUZZ)
  foreach(target cleave_client_files cleave_client_files_hot cleave_job cleave_model)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link,address,undefined
                           -fno-sanitize-recover=all -gline-tables-only)
    # Else Abseil's hash tables get fields that its library, built without the sanitizer, lacks.
    target_compile_definitions(${target} PRIVATE NDEBUG_SANITIZER)
  endforeach()
  target_link_options(cleave-fuzzer PRIVATE -fsanitize=fuzzer,address,undefined)
endif()
