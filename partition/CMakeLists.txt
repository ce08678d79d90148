cleave_library(cleave_partition HOT
  SOURCES . edges orders vertices
  PUBLIC cleave_scratch
  PRIVATE OpenMP::OpenMP_CXX ${METIS_LIBRARY})
target_include_directories(cleave_partition SYSTEM PRIVATE ${METIS_INCLUDE_DIR})
