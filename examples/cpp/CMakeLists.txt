# A project of its own, against an installed Cleave.
cmake_minimum_required(VERSION 3.26)
project(train LANGUAGES CXX)

find_package(cleave 0.2 REQUIRED)
add_executable(train train.cc)
target_link_libraries(train PRIVATE cleave::client)
