// The names and shapes of each model's weights.

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "common/job/dataset_view.h"
#include "common/job/model_config.h"
#include "common/job/model_file.h"
#include "common/job/task_config.h"
#include "common/status.h"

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
  if (spec.relational) {
    const int64_t columns = spec.attends() && last ? model.heads * out : out;
    const int64_t relations = std::ssize(model.source_types);
    const int64_t types = std::ssize(model.input_widths);
    add("weight", {model.bases > 0 ? model.bases : relations, in, columns});
    add("root", types > 1 ? Shape{types, in, columns} : Shape{in, columns});
    add("bias", {out});
    if (model.bases > 0) add("comp", {relations, model.bases});
    for (const char* name : {"att_src", "att_dst"}) {
      if (spec.attends()) add(name, {model.heads, columns});
    }
  } else if (spec.attends() || spec.update == Update::kLinear) {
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

bool IsByType(const std::string& name) { return name == "convs.0.root" || name == kDecoderWeights; }

std::string Digest(std::string_view text) {
  return absl::StrCat(absl::Hex(static_cast<uint32_t>(absl::ComputeCrc32c(text))));
}

std::string DigestOfTypes(const v1::Dataset& dataset) {
  std::string names;
  for (const v1::VertexType& type : dataset.vertex_types())
    absl::StrAppend(&names, type.name(), "\n");
  for (const v1::EdgeType& type : dataset.edge_types()) {
    absl::StrAppend(&names, type.from(), " ", type.to(), " ", type.name(), "\n");
  }
  return Digest(names);
}

// A model of format 1 has no encoders. On its first bias it notes the digests of its columns'
// names, "ANY_ORDER:IN_ORDER", if it had several.
absl::Status CheckNotedColumns(std::string_view noted, const v1::Dataset& dataset) {
  std::vector<std::string> names;
  for (const v1::VertexEncoders& type : dataset.encoders().vertex_types()) {
    if (type.columns_size() < 2) continue;
    for (const v1::ColumnEncoder& encoder : type.columns()) {
      names.push_back(absl::AsciiStrToLower(encoder.column().name()));
    }
  }
  if (noted.empty() || names.empty() || noted.ends_with(":" + Digest(absl::StrJoin(names, "\n")))) {
    return absl::OkStatus();
  }
  std::ranges::sort(names);
  const bool reordered = noted.starts_with(Digest(absl::StrJoin(names, "\n")) + ":");
  return BadInput("the dataset has ",
                  reordered ? "the model's feature columns in another order"
                            : "other feature columns than the model",
                  "; list them as in training in dataset.yaml, as features: [NAME, ...]");
}

// Adds the embeddings' shapes, each with as many rows as it may have.
absl::Status AddEmbeddings(const std::vector<NamedTensor>& tensors, const v1::JobConfig& config,
                           const v1::Dataset& dataset, Shapes& shapes) {
  const EmbeddingOptions options = EmbeddingOptionsOf(config, dataset);
  for (const EmbeddingOptions::Type& type : options.types) {
    const auto tensor = std::ranges::find(tensors, type.tensor, &NamedTensor::name);
    if (tensor == tensors.end()) {
      return BadInput("the dataset has vertices without features, and the model has no ",
                      type.tensor);
    }
    const bool noted = !tensor->note.empty();
    if (noted && std::ranges::count(IdDigests(dataset, type.index), tensor->note) == 0) {
      return BadInput("the model's ", type.tensor,
                      " is for other vertices; it fits only the dataset "
                      "that it was trained on, and what 'cleave append' has made of that",
                      options.beside_features
                          ? ". A model trained with model.embed_ids: false needs only the columns"
                          : "");
    }
    shapes.emplace_back(type.tensor,
                        Shape{noted ? tensor->shape.front() : type.count, options.width});
  }
  return absl::OkStatus();
}

}  // namespace

void NoteDataset(std::vector<NamedTensor>& tensors, const v1::JobConfig& config,
                 const v1::Dataset& dataset) {
  const EmbeddingOptions options = EmbeddingOptionsOf(config, dataset);
  for (NamedTensor& tensor : tensors) {
    if (IsByType(tensor.name)) tensor.note = DigestOfTypes(dataset);
    for (const EmbeddingOptions::Type& type : options.types) {
      if (type.tensor == tensor.name) tensor.note = IdDigests(dataset, type.index).back();
    }
  }
}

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
  if (!model.output_scales.empty() && std::ssize(model.output_scales) != model.classes) {
    return BadInput("the model scales ", model.output_scales.size(), " targets, but has ",
                    model.classes, " outputs");
  }
  Shapes needed;
  for (int layer = 0; layer < model.layers; ++layer) AddLayer(model, layer, needed);
  if (model.scores_relations) {
    needed.emplace_back(kDecoderWeights, Shape{std::ssize(model.source_types), model.classes});
  }
  CLEAVE_RETURN_IF_ERROR(AddEmbeddings(tensors, config, dataset, needed));
  for (const auto& [name, shape, values, note] : tensors) {
    if (IsByType(name) && !note.empty() && note != DigestOfTypes(dataset)) {
      return BadInput("the model was trained on other vertex or edge types than the dataset has");
    }
    if (&shape == BiasOf(tensors, 0)) CLEAVE_RETURN_IF_ERROR(CheckNotedColumns(note, dataset));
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
    if (logits != model.classes && !PredictsLinks(config) &&
        name.starts_with(Prefix(model.layers - 1))) {
      return BadInput("the model has ", logits, " classes, but the ",
                      config.has_infer() ? "list of them" : "dataset", " has ", model.classes);
    }
    return Mismatch(name, found, shape, model);
  }
  return absl::OkStatus();
}

}  // namespace cleave
