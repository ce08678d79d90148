#include "worker/torch/python_modules.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>
#include <stdexcept>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/graph/text_hash.h"

namespace cleave {
namespace {

std::vector<BuiltModule> ModulesToBuild(const ModelOptions& model) {
  std::vector<BuiltModule> modules;
  const auto add = [&](const PythonModule& source, std::string prefix, int64_t in, int64_t out,
                       bool rows_only) {
    modules.push_back(
        {static_cast<int>(modules.size()), source, std::move(prefix), in, out, rows_only});
  };
  for (int layer = 0; model.module && layer < model.layers; ++layer) {
    add(*model.module, ConvPrefix(layer), model.InWidth(layer), model.OutWidth(layer), false);
  }
  if (model.input_layer && model.input_layer->module) {
    add(*model.input_layer->module, kInputLayerPrefix, model.features, model.hidden, true);
  }
  if (model.output_layer && model.output_layer->module) {
    add(*model.output_layer->module, kOutputLayerPrefix, model.hidden, model.classes, true);
  }
  return modules;
}

nlohmann::json SpecOf(const BuiltModule& module, int64_t seed) {
  return {{"name", module.source.name},
          {"args", module.source.args},
          {"in_width", module.in_width},
          {"out_width", module.out_width},
          {"rows_only", module.rows_only},
          {"file", PythonProcess::DescriptorOf(module.file())},
          {"seed", KeyedRandom(seed, Purpose::kModules).With(module.index).key() / 2}};
}

}  // namespace

PythonModules::PythonModules(const PythonOptions& python, const ModelOptions& model,
                             const Processor& processor, bool trains)
    : edge_width_(model.edge_width),
      modules_(ModulesToBuild(model)),
      device_(processor.kind->name() == "cuda" ? processor.name() : "cpu") {
  std::vector<std::string> names;
  for (const PythonModule& module : model.Modules()) {
    if (!AllowsModule(python.allowed_modules, names.emplace_back(module.name))) {
      throw std::invalid_argument(absl::StrCat("this worker does not allow the module ",
                                               module.name,
                                               "; its owner can, with --allow-module"));
    }
  }
  link_.process = std::make_unique<PythonProcess>(
      python.program, names, ModuleLink::kFirstModule + static_cast<int>(modules_.size()));
  nlohmann::json job = {{"device", device_},
                        {"threads", processor.threads},
                        {"trains", trains},
                        {"allowed", python.allowed_modules},
                        {"paths", python.module_paths},
                        {"edge_width", model.edge_width},
                        {"edge_types", model.source_types.size()},
                        {"reduced", {PythonProcess::DescriptorOf(ModuleLink::kReduced), 0}}};
  for (const BuiltModule& module : modules_) job["modules"].push_back(SpecOf(module, model.seed));
  link_.process->Send(job);
}

std::vector<std::string> PythonModules::Await(Collectives& collectives, bool has_micro_batches,
                                              const std::stop_token& stop) {
  link_.stop = stop;
  const nlohmann::json reply = link_.process->Receive(stop);
  const ProcessGroupOptions& group = collectives.options();
  std::set<std::string> warnings;
  for (BuiltModule& module : modules_) {
    const nlohmann::json& found = reply.at("modules").at(module.index);
    const std::string& name = module.source.name;
    TakeTensors(found.at("tensors"), module);
    module.has_batch_norm = found.at("has_batch_norm");
    module.updates_buffers = found.at("updates_buffers");
    module.needs_source_ids = found.at("needs_source_ids");
    module.takes_edge_features = found.at("takes_edge_features");
    module.takes_edge_types = found.at("takes_edge_types");
    for (const std::string problem : found.at("problems")) {
      const std::string cause = absl::StrCat(name, " cannot keep one result: it ", problem);
      if (group.workers > 1) throw std::invalid_argument(cause + ". It can run on one worker only");
      warnings.insert(absl::StrCat("The module ", cause, "."));
    }
    if (module.has_batch_norm && (group.workers > group.parts || has_micro_batches)) {
      throw std::invalid_argument(
          name +
          " has batch norm, which must count each vertex once. Use parallel.mode split, with a "
          "batch that fits in memory whole");
    }
    if (edge_width_ > 0 && !module.rows_only && !module.takes_edge_features) {
      warnings.insert(absl::StrCat(
          "The module ", name, " takes no edge_attr, so its messages lack the edges' columns."));
    }
  }
  if (reply.at("device") != device_) {
    warnings.insert("The worker's Python has a PyTorch without CUDA, so modules run on the CPU.");
  }
  ShareInitialWeights(collectives);
  return {warnings.begin(), warnings.end()};
}

void PythonModules::TakeTensors(const nlohmann::json& described, BuiltModule& module) {
  SharedFile& file = link_.process->file(module.file());
  for (const nlohmann::json& own : described) {
    ModuleTensor& tensor = tensors_.emplace_back();
    tensor.initial.name = module.prefix + own.at("name").get<std::string>();
    own.at("shape").get_to(tensor.initial.shape);
    tensor.trained = own.at("trained");
    if (own.at("first_name") != own.at("name")) {
      tensor.tied_to = module.prefix + own.at("first_name").get<std::string>();
      continue;
    }
    const std::vector<int64_t>& shape = tensor.initial.shape;
    const int64_t size = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
    constexpr int64_t kBytes = sizeof(float);
    const auto* values = reinterpret_cast<float*>(file.At(module.floats * kBytes, size * kBytes));
    tensor.initial.values.assign(values, values + size);
    module.tensors.push_back({tensor.initial.name, size, tensor.trained});
    module.floats += size;
  }
}

// Random numbers differ in their last bits between CPUs, and wholly between versions of PyTorch. So
// every worker starts from rank 0's weights.
void PythonModules::ShareInitialWeights(Collectives& collectives) {
  std::string shapes;
  std::vector<float> values;
  for (const auto& [initial, trained, tied_to] : tensors_) {
    absl::StrAppend(&shapes, initial.name, " ", absl::StrJoin(initial.shape, ","), "\n");
    if (collectives.options().rank > 0) continue;
    values.insert(values.end(), initial.values.begin(), initial.values.end());
  }
  const uint64_t digest = HashText(shapes);
  if (std::ranges::count(collectives.AllGather(std::vector{digest}), digest) !=
      collectives.options().workers) {
    throw std::invalid_argument(
        "the workers' modules have different tensors; give every worker the same code");
  }
  values = collectives.AllGather(values);
  for (auto next = values.begin(); ModuleTensor& tensor : tensors_) {
    std::copy_n(next, tensor.initial.values.size(), tensor.initial.values.begin());
    next += std::ssize(tensor.initial.values);
  }
}

const BuiltModule& PythonModules::Named(const std::string& prefix) const {
  return *std::ranges::find(modules_, prefix, &BuiltModule::prefix);
}

std::unique_ptr<Convolution> PythonModules::MakeConvolution(const LayerSetup& setup,
                                                            OperationRecorder& recorder) {
  const bool wants_gradient =
      setup.index > 0 || setup.model.learns_inputs || setup.model.input_layer;
  return MakeModuleConvolution(link_, Named(ConvPrefix(setup.index)), setup, wants_gradient,
                               recorder);
}

std::unique_ptr<RowLayer> PythonModules::MakeBefore(const LayerSetup& setup) {
  return MakeModuleRowLayer(link_, Named(kInputLayerPrefix), setup, setup.model.learns_inputs);
}

std::unique_ptr<RowLayer> PythonModules::MakeAfter(const LayerSetup& setup) {
  return MakeModuleRowLayer(link_, Named(kOutputLayerPrefix), setup, /*wants_gradient=*/true);
}

}  // namespace cleave
