cleave_program(cleave-make-graph SOURCES make_graph.cc)

set(graph ${CMAKE_CURRENT_SOURCE_DIR}/quickstart-graph)
set(graph_files ${graph}/dataset.yaml ${graph}/edges.csv ${graph}/nodes.csv)
add_custom_command(
  OUTPUT ${graph_files}
  COMMAND cleave-make-graph ${graph}
  DEPENDS cleave-make-graph
  VERBATIM)
add_custom_target(quickstart_graph ALL DEPENDS ${graph_files})

cleave_program(cleave-make-shop SOURCES make_shop.cc)
set(shop ${CMAKE_CURRENT_SOURCE_DIR}/shop)
set(shop_files items.csv made.csv bought.csv orders.csv pairs.csv changes/bought.csv
               changes/sold-out.csv)
list(TRANSFORM shop_files PREPEND ${shop}/)
add_custom_command(
  OUTPUT ${shop_files}
  COMMAND cleave-make-shop ${shop}
  DEPENDS cleave-make-shop
  VERBATIM)
add_custom_target(shop_graph ALL DEPENDS ${shop_files})

cleave_program(cleave-make-retail SOURCES make_retail.cc)
set(retail ${CMAKE_CURRENT_SOURCE_DIR}/retail)
set(retail_files customers.csv orders.csv products.csv targets.csv)
list(TRANSFORM retail_files PREPEND ${retail}/)
add_custom_command(
  OUTPUT ${retail_files}
  COMMAND cleave-make-retail ${retail}
  DEPENDS cleave-make-retail
  VERBATIM)
add_custom_target(retail_tables ALL DEPENDS ${retail_files})

# Only so that the linter sees it: its own project builds it, against an installed Cleave.
file(CONFIGURE OUTPUT include/cleave/client.h CONTENT "#include \"client/client.h\"\n")
add_executable(cpp_example EXCLUDE_FROM_ALL cpp/train.cc)
target_include_directories(cpp_example PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
target_link_libraries(cpp_example PRIVATE cleave_client)
cleave_configure(cpp_example -O0)
