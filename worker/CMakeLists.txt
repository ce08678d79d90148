cleave_library(cleave_kernels HOT
  SOURCES kernels/cpu_kernels.cc kernels/simd_products.cc kernels/simd_rows.cc
          $<$<BOOL:${CLEAVE_CUDA}>:kernels/cuda_kernels.cu>
  PUBLIC cleave_graph
  PRIVATE hwy::hwy)
# Without errno to set, the compiler can use vector square roots.
target_compile_options(cleave_kernels PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno>)

# The only code that includes libtorch.
cleave_library(cleave_torch
  SOURCES collectives/backend.cc collectives/collectives.cc devices/device.cc devices/rates.cc
  PUBLIC cleave_kernels
  PRIVATE cleave::torch)
target_include_directories(cleave_torch SYSTEM PRIVATE collectives/gloo_declarations)
target_compile_definitions(cleave_torch PRIVATE
  USE_C10D_GLOO $<$<BOOL:${CLEAVE_CUDA}>:USE_C10D_NCCL>)

cleave_library(cleave_training
  SOURCES embeddings.cc inference.cc models/attention.cc models/layer.cc models/model.cc
          models/parameters.cc models/pooling.cc models/relation_attention.cc models/relational.cc
          models/row_shuffle.cc row_store.cc tasks/classification.cc tasks/link_loss.cc
          tasks/link_prediction.cc tasks/link_queries.cc tasks/metrics.cc tasks/value_prediction.cc
          trainer.cc
  PUBLIC cleave_torch)

if(NOT CLEAVE_ENGINE_ONLY)
  cleave_program(cleave-worker
    SOURCES service/attempt_observer.cc service/attempt_watch.cc service/checkpoint_writer.cc
            service/findings.cc service/inference_attempt.cc service/job_task.cc service/loaded_part.cc service/main.cc
            service/remote_peers.cc service/result_files.cc
            service/worker_service.cc
    LINK cleave_training cleave_attempt cleave_daemon cleave_sampler_service
         nlohmann_json::nlohmann_json)
endif()
