# Builds cleave-make-NAME, and has `target` run it to write the files that follow into `folder`.
function(cleave_generator name target folder)
  cleave_program(cleave-make-${name} SOURCES make_${name}.cc)
  set(folder ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  list(TRANSFORM ARGN PREPEND ${folder}/ OUTPUT_VARIABLE files)
  add_custom_command(
    OUTPUT ${files}
    COMMAND cleave-make-${name} ${folder}
    DEPENDS cleave-make-${name}
    VERBATIM)
  add_custom_target(${target} ALL DEPENDS ${files})
endfunction()

cleave_generator(graph quickstart_graph quickstart-graph dataset.yaml edges.csv nodes.csv)
cleave_generator(shop shop_graph shop items.csv made.csv bought.csv orders.csv pairs.csv
                 changes/bought.csv changes/sold-out.csv)
cleave_generator(retail retail_tables retail customers.csv orders.csv products.csv targets.csv)

# Only so that the linter sees it: its own project builds it, against an installed Cleave.
file(CONFIGURE OUTPUT include/cleave/client.h CONTENT "#include \"client/client.h\"\n")
add_executable(cpp_example EXCLUDE_FROM_ALL cpp/train.cc)
target_include_directories(cpp_example PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
target_link_libraries(cpp_example PRIVATE cleave_client)
cleave_configure(cpp_example -O0)
