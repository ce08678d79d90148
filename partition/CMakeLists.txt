cleave_library(cleave_partition HOT
  SOURCES partitioner.cc
  PUBLIC absl::statusor
  PRIVATE absl::strings ${METIS_LIBRARY})
