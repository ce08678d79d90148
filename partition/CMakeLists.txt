cleave_library(cleave_partition HOT
  SOURCES adjacency.cc balance.cc halos.cc methods.cc quality.cc refine.cc rehearsal.cc simple_graph.cc
          edges/edge_parts.cc edges/hep.cc edges/streaming.cc
          orders/gorder.cc orders/minla.cc orders/plain_orders.cc orders/propagation.cc
          orders/rabbit.cc orders/slashburn.cc
          vertices/coarsen.cc vertices/embedpart.cc vertices/metis.cc vertices/multilevel.cc
          vertices/placement.cc vertices/streaming.cc
  PUBLIC cleave_scratch
  PRIVATE OpenMP::OpenMP_CXX ${METIS_LIBRARY})
target_include_directories(cleave_partition SYSTEM PRIVATE ${METIS_INCLUDE_DIR})
