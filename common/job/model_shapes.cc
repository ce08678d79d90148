// The names and shapes of each model's weights.

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/job/model_config.h"
#include "common/job/model_file.h"
#include "common/rpc/status.h"

namespace cleave {
namespace {

using Shape = std::vector<int64_t>;
using Shapes = std::vector<std::pair<std::string, Shape>>;
using Update = LayerSpec::Update;

std::string Prefix(int layer) { return absl::StrCat("convs.", layer, "."); }

std::string Text(const Shape& shape) { return absl::StrCat("[", absl::StrJoin(shape, ", "), "]"); }

const Shape* ShapeOf(const std::vector<NamedTensor>& tensors, const std::string& name) {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  return found == tensors.end() ? nullptr : &found->shape;
}

// Whichever kind of layer it is.
const Shape* BiasOf(const std::vector<NamedTensor>& tensors, int layer) {
  for (const char* name : {"bias", "lin_l.bias", "nn.lins.0.bias"}) {
    if (const Shape* shape = ShapeOf(tensors, Prefix(layer) + name)) return shape;
  }
  return nullptr;
}

void AddLayer(const ModelOptions& model, int layer, Shapes& shapes) {
  const LayerSpec& spec = model.type;
  const int64_t in = model.InWidth(layer);
  const int64_t out = model.OutWidth(layer);
  const bool last = layer == model.layers - 1;
  const auto add = [&](const std::string& name, const Shape& shape) {
    shapes.emplace_back(Prefix(layer) + name, shape);
  };
  const auto add_linear = [&](const std::string& name, int64_t from, int64_t to) {
    add(name + "weight", {to, from});
    add(name + "bias", {to});
  };
  if (spec.attends() || spec.update == Update::kLinear) {
    const int64_t rows = spec.attends() && last ? model.heads * out : out;
    add("lin.weight", {rows, in});
    add("bias", {out});
    for (const char* name : {"att_src", "att_dst"}) {
      if (spec.attends()) add(name, {1, model.heads, rows / model.heads});
    }
  } else if (spec.update == Update::kConcat) {
    add_linear("lin_l.", in, out);
  } else {
    add_linear("nn.lins.0.", in, out);
    add("eps", {1});
  }
  if (spec.update == Update::kConcat) add("lin_r.weight", {out, in});
  if (spec.update == Update::kMlp) add_linear("nn.lins.1.", out, out);
  if (spec.projects()) add_linear(spec.projection_name(), in, in);
  if (spec.residual && layer == 0 && !last) add("res.weight", {out, in});
  for (const char* name : {".weight", ".bias"}) {
    if (spec.normalizes && !last)
      shapes.emplace_back(absl::StrCat("norms.", layer, name), Shape{out});
  }
}

absl::Status Mismatch(const std::string& name, const Shape& found, const Shape& needed,
                      const ModelOptions& model) {
  const std::string shapes =
      absl::StrCat(name, " has the shape ", Text(found), ", not ", Text(needed));
  if (name.starts_with(Prefix(0)) && found.size() == 2 && needed.back() == model.features &&
      found.back() != model.features) {
    return BadInput("the model takes ", found.back(), " features, but the dataset has ",
                    model.features, ": ", shapes);
  }
  return BadInput("the model's ", shapes, ", which this job's model section needs");
}

}  // namespace

absl::StatusOr<v1::ModelConfig> RecognizeModel(const std::vector<NamedTensor>& tensors) {
  const Shape* first_bias = BiasOf(tensors, 0);
  if (first_bias == nullptr) {
    return BadInput(
        "the weights are not those of PyG's GraphSAGE, GCN, GAT or GIN, which have a bias under "
        "'convs.0.'; the first is '",
        tensors.front().name, "'");
  }
  v1::ModelConfig model;
  for (model.set_layers(1); BiasOf(tensors, model.layers()) != nullptr;)
    model.set_layers(model.layers() + 1);
  model.set_hidden(static_cast<int32_t>(first_bias->front()));
  if (const Shape* vectors = ShapeOf(tensors, "convs.0.att_src");
      vectors != nullptr && vectors->size() == 3) {
    model.set_type("gat");
    model.set_heads(static_cast<int32_t>((*vectors)[1]));
  } else if (ShapeOf(tensors, "convs.0.bias") != nullptr) {
    model.set_type("gcn");
  } else {
    model.set_type(ShapeOf(tensors, "convs.0.lin_l.bias") != nullptr ? "sage" : "gin");
  }
  // One layer has no hidden width, but its heads must divide one.
  if (model.layers() == 1) model.set_hidden(std::max(model.heads(), 1));
  return model;
}

int64_t CountLogits(const std::vector<NamedTensor>& tensors, int layers) {
  const Shape* bias = BiasOf(tensors, layers - 1);
  return bias == nullptr ? 0 : bias->front();
}

absl::Status CheckModelFits(const std::vector<NamedTensor>& tensors, const v1::JobConfig& config,
                            const v1::Dataset& dataset) {
  const ModelOptions model = ModelOptionsOf(config, dataset);
  Shapes needed;
  for (int layer = 0; layer < model.layers; ++layer) AddLayer(model, layer, needed);
  for (const auto& [name, shape, values] : tensors) {
    if (std::ranges::count(needed, name, &Shapes::value_type::first) == 0) {
      return BadInput("the model has a weight '", name, "', for which a ", config.model().type(),
                      " model of ", model.layers, " layers has no place");
    }
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      return BadInput("the model's ", name, " has a value that is not finite");
    }
  }
  for (const auto& [name, shape] : needed) {
    const Shape* found = ShapeOf(tensors, name);
    if (found == nullptr) return BadInput("the model has no ", name, " of the shape ", Text(shape));
  }
  const int64_t logits = CountLogits(tensors, model.layers);
  for (const auto& [name, shape] : needed) {
    const Shape& found = *ShapeOf(tensors, name);
    if (found == shape) continue;
    if (logits != model.classes && name.starts_with(Prefix(model.layers - 1))) {
      return BadInput("the model has ", logits, " classes, but the ",
                      config.has_infer() ? "list of them" : "dataset", " has ", model.classes);
    }
    return Mismatch(name, found, shape, model);
  }
  return absl::OkStatus();
}

}  // namespace cleave
