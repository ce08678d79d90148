#pragma once

// Runs the passes of one module that a PythonProcess has built. worker/torch/host/cleave_host/
// serving.py is the other side.

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "worker/models/modules.h"
#include "worker/torch/python_process.h"

namespace cleave {

// The way to a model's modules.
struct ModuleLink {
  // The process's shared files. Each module has one of its own, after these two, for its weights
  // and for the inputs that a training pass keeps until its backward pass.
  enum File { kScratch, kReduced, kFirstModule };

  std::unique_ptr<PythonProcess> process;
  std::stop_token stop = {};
};

// What the process has found out about a module.
struct BuiltModule {
  struct Tensor {
    std::string name;  // In the model's file.
    int64_t size;
    bool trained;
  };

  int file() const { return ModuleLink::kFirstModule + index; }

  int index;
  PythonModule source;
  std::string prefix;  // Of its tensors' names.
  int64_t in_width;
  int64_t out_width;
  bool rows_only;

  std::vector<Tensor> tensors = {};  // The distinct ones, as they are packed.
  int64_t floats = 0;                // Of them all.
  bool has_batch_norm = false;
  bool updates_buffers = false;
  bool needs_source_ids = false;  // For dropout on its sources' rows.
  bool takes_edge_features = false;
  bool takes_edge_types = false;
};

// The references must outlive the results. `wants_gradient` is whether the input needs one.
std::unique_ptr<Convolution> MakeModuleConvolution(ModuleLink& link, const BuiltModule& module,
                                                   const LayerSetup& setup, bool wants_gradient,
                                                   OperationRecorder& recorder);
std::unique_ptr<RowLayer> MakeModuleRowLayer(ModuleLink& link, const BuiltModule& module,
                                             const LayerSetup& setup, bool wants_gradient);

}  // namespace cleave
