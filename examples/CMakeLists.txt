cleave_program(cleave-make-graph SOURCES make_graph.cc)

set(graph ${CMAKE_CURRENT_SOURCE_DIR}/quickstart-graph)
set(graph_files ${graph}/dataset.yaml ${graph}/edges.csv ${graph}/nodes.csv)
add_custom_command(
  OUTPUT ${graph_files}
  COMMAND cleave-make-graph ${graph}
  DEPENDS cleave-make-graph
  VERBATIM)
add_custom_target(quickstart_graph ALL DEPENDS ${graph_files})
