cleave_library(cleave_client_files
  SOURCES columns.cc dataset_reader.cc job_file.cc label_values.cc layout_file.cc link_model.cc
          link_scores.cc manifest.cc npy_file.cc parquet_table.cc result_columns.cc results_writer.cc
          row_run.cc table.cc table_file.cc text.cc text_table.cc yaml_file.cc
  PUBLIC cleave_proto absl::statusor
  PRIVATE cleave_job Arrow::arrow_shared Parquet::parquet_shared yaml-cpp::yaml-cpp absl::strings
          absl::flat_hash_map absl::time nlohmann_json::nlohmann_json)
# Only these loop over cells.
set_source_files_properties(link_scores.cc npy_file.cc row_run.cc text.cc text_table.cc
  PROPERTIES COMPILE_OPTIONS ${CLEAVE_OPTIMIZE_HOT})
