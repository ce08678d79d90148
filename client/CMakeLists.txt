cleave_library(cleave_client SOURCES . PUBLIC cleave_rpc)
cleave_library(cleave_client_files
  SOURCES files files/formats files/init pages
  # Only these loop over cells.
  HOT_SOURCES files/column_notes.cc files/line_reader.cc files/link_scores.cc files/npy_file.cc
              files/row_run.cc files/text.cc files/text_table.cc files/formats/matrix.cc
              files/generated_ids.cc files/key_reader.cc files/probabilities.cc
  PUBLIC cleave_columns cleave_proto absl::statusor
  PRIVATE cleave_job Arrow::arrow_shared Parquet::parquet_shared yaml-cpp::yaml-cpp absl::strings
          ${ICONV_LIBRARY} ${ZIP_LIBRARY} ZLIB::ZLIB absl::str_format
          absl::flat_hash_map absl::time nlohmann_json::nlohmann_json)
cleave_library(cleave_commands
  SOURCES cli local study sweep
  EXCEPT cli/command_line.cc
  PUBLIC cleave_client cleave_client_files cleave_job absl::synchronization absl::time
  PRIVATE cleave_cgroup absl::crc32c absl::flat_hash_map absl::random_random absl::str_format
          nlohmann_json::nlohmann_json yaml-cpp::yaml-cpp)

cleave_program(cleave SOURCES cli/main.cc cli/command_line.cc LINK cleave_commands CLI11::CLI11)
# With the parser in sight, clang-tidy spends minutes following what main might throw.
cleave_compile_alone(cli/main.cc)
