cleave_library(cleave_sampling HOT
  SOURCES cpu/cpu_builder.cc frontier_exchange.cc graph_part.cc host_lists.cc link_batches.cc
          sampler.cc sampling_rate.cc subgraphs.cc
          $<$<BOOL:${CLEAVE_CUDA}>:cuda/cuda_builder.cu>
  PUBLIC cleave_graph)

if(NOT CLEAVE_ENGINE_ONLY)
  cleave_library(cleave_sampler_service
    SOURCES client_sampling.cc hosted_attempt.cc job_sampling.cc layouts/compute_layout.cc
            layouts/layout_rows.cc sampler_service.cc
    PUBLIC cleave_sampling cleave_attempt prometheus-cpp::core
    PRIVATE cleave_partition)
  cleave_program(cleave-sampler SOURCES main.cc LINK cleave_sampler_service cleave_daemon)
endif()
