cleave_library(cleave_sampling HOT SOURCES . cpu cuda timed PUBLIC cleave_graph)
cleave_lists_cuda(builders.cc)
cleave_forbid_stack_frames(cuda/cuda_builder.cu)
# Left to itself, ptxas spills selective sampling's registers to fit a third block on a processor.
set_property(SOURCE cuda/cuda_builder.cu APPEND PROPERTY COMPILE_OPTIONS -Xptxas=--minnctapersm=2)

if(NOT CLEAVE_ENGINE_ONLY)
  cleave_library(cleave_sampler_service
    SOURCES service service/layouts
    PUBLIC cleave_sampling cleave_attempt prometheus-cpp::core
    PRIVATE cleave_partition)
  cleave_program(cleave-sampler SOURCES service/main.cc LINK cleave_sampler_service cleave_daemon)
endif()
