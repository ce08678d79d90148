cleave_test(client_test
  SOURCES .
  LINK cleave_commands Arrow::arrow_shared Parquet::parquet_shared absl::str_format)
target_compile_definitions(client_test PRIVATE CASES="${CMAKE_CURRENT_SOURCE_DIR}/proxy_cases.txt")
