include(${CMAKE_CURRENT_LIST_DIR}/bundled.cmake)
cleave_import_bundled(GTest::gtest gtest)
cleave_import_bundled(GTest::gtest_main gtest_main GTest::gtest)
cleave_import_bundled(GTest::gmock gmock GTest::gtest)
