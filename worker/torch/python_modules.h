#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "common/python_options.h"
#include "worker/models/modules.h"
#include "worker/torch/hosted_module.h"

namespace cleave {

// A model's PyTorch modules, in a Python process of their own. A pass sends a module its weights
// and a fragment, and autograd runs only within that module.
class PythonModules final : public Modules {
 public:
  // Starts the process, which builds the modules while the caller loads its graph. Throws
  // std::invalid_argument if `python` does not allow one of them.
  PythonModules(const PythonOptions& python, const ModelOptions& model, const Processor& processor,
                bool trains);

  // Waits until they are built. Every worker calls it once, before anything else. Returns warnings,
  // and throws std::invalid_argument if a module's result would depend on how this attempt divides
  // the work. `collectives` must outlive this, and later waits end on `stop`.
  std::vector<std::string> Await(Collectives& collectives, bool has_micro_batches,
                                 const std::stop_token& stop);
  // For a model that outlives the call that made it.
  void StopOn(std::stop_token stop) { link_.stop = std::move(stop); }

  std::span<const ModuleTensor> tensors() const override { return tensors_; }
  std::unique_ptr<Convolution> MakeConvolution(const LayerSetup& setup,
                                               OperationRecorder& recorder) override;
  std::unique_ptr<RowLayer> MakeBefore(const LayerSetup& setup) override;
  std::unique_ptr<RowLayer> MakeAfter(const LayerSetup& setup) override;

 private:
  const BuiltModule& Named(const std::string& prefix) const;
  void TakeTensors(const nlohmann::json& described, BuiltModule& module);
  void ShareInitialWeights(Collectives& collectives);

  const int64_t edge_width_;
  std::vector<BuiltModule> modules_;
  ModuleLink link_;
  std::vector<ModuleTensor> tensors_;
  std::string device_;  // As PyTorch spells it.
};

}  // namespace cleave
