include(${CMAKE_CURRENT_LIST_DIR}/bundled.cmake)
cleave_import_bundled(hwy::hwy hwy)
