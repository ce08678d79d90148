#include "common/job/model_files/weights.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "common/job/dataset_view.h"
#include "common/model/model_options.h"
#include "common/status.h"

namespace cleave {
namespace {

using Shape = std::vector<int64_t>;
using Shapes = std::vector<std::pair<std::string, Shape>>;

std::string LayerPrefix(int layer) { return absl::StrCat("convs.", layer, "."); }

std::string ShapeText(const Shape& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

const Shape* ShapeOf(const std::vector<NamedTensor>& tensors, const std::string& name) {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  return found == tensors.end() ? nullptr : &found->shape;
}

// Under whichever name PyG gives it in that kind of layer. Null if there is no such layer.
const Shape* BiasOf(const std::vector<NamedTensor>& tensors, int layer) {
  for (const char* name : {"bias", "lin_l.bias", "nn.lins.0.bias"}) {
    const Shape* shape = ShapeOf(tensors, LayerPrefix(layer) + name);
    if (shape != nullptr && !shape->empty()) return shape;
  }
  return nullptr;
}

absl::Status ShapeMismatch(const std::string& name, const Shape& found, const Shape& needed,
                           const ModelOptions& model) {
  const std::string shapes =
      absl::StrCat(name, " has the shape ", ShapeText(found), ", not ", ShapeText(needed));
  if (name.starts_with(LayerPrefix(0)) && found.size() == 2 && needed.back() == model.features &&
      found.back() != model.features) {
    return BadInput("the model takes ", found.back(), " features, but the dataset has ",
                    model.features, ": ", shapes);
  }
  return BadInput("the model's ", shapes, ", which this job's model section needs");
}

// The weights that note the types that they are for.
bool IsByType(const std::string& name) { return name == "convs.0.root" || name == kDecoderWeights; }

std::string TextDigest(std::string_view text) {
  return absl::StrCat(absl::Hex(static_cast<uint32_t>(absl::ComputeCrc32c(text))));
}

std::string DigestOfTypes(const v1::Dataset& dataset) {
  std::string names;
  for (const v1::VertexType& type : dataset.vertex_types())
    absl::StrAppend(&names, type.name(), "\n");
  for (const v1::EdgeType& type : dataset.edge_types()) {
    absl::StrAppend(&names, type.from(), " ", type.to(), " ", type.name(), "\n");
  }
  return TextDigest(names);
}

// A model from version 0.2.0 has no encoders. If it had several feature columns, the note on its
// first bias holds two digests of their names, as "SORTED:IN_ORDER".
absl::Status CheckNotedColumns(std::string_view noted, const v1::Dataset& dataset) {
  std::vector<std::string> names;
  for (const v1::VertexEncoders& type : dataset.encoders().vertex_types()) {
    if (type.columns_size() < 2) continue;
    for (const v1::ColumnEncoder& encoder : type.columns()) {
      names.push_back(absl::AsciiStrToLower(encoder.column().name()));
    }
  }
  if (noted.empty() || names.empty() ||
      noted.ends_with(":" + TextDigest(absl::StrJoin(names, "\n")))) {
    return absl::OkStatus();
  }
  std::ranges::sort(names);
  const bool reordered = noted.starts_with(TextDigest(absl::StrJoin(names, "\n")) + ":");
  return BadInput("the dataset has ",
                  reordered ? "the model's feature columns in another order"
                            : "other feature columns than the model",
                  "; list them as in training in dataset.yaml, as features: [NAME, ...]");
}

// Adds the shapes of the learned embeddings. A table whose note fits the dataset may have any
// number of rows, since vertices can have been appended after training.
absl::Status AddEmbeddings(const std::vector<NamedTensor>& tensors, const JobPlan& job,
                           const v1::Dataset& dataset, Shapes& shapes) {
  const EmbeddingOptions& options = job.inputs.embeddings;
  for (const EmbeddingOptions::Type& type : options.types) {
    const auto tensor = std::ranges::find(tensors, type.tensor, &NamedTensor::name);
    if (tensor == tensors.end()) {
      return BadInput("the dataset has vertices without features, and the model has no ",
                      type.tensor);
    }
    const bool noted = !tensor->note.empty() && !tensor->shape.empty();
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

// Only a worker knows which tensors a Python module has, and it checks them.
bool BelongsToModule(const std::string& name, const ModelOptions& model) {
  return (model.module && name.starts_with("convs.")) ||
         (model.input_layer && model.input_layer->module && name.starts_with(kInputLayerPrefix)) ||
         (model.output_layer && model.output_layer->module && name.starts_with(kOutputLayerPrefix));
}

absl::Status CheckFiniteWeights(const std::string& name, std::span<const float> values) {
  if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    return absl::OkStatus();
  }
  return BadInput("the model's ", name, " has a value that is not finite");
}

// Whether each of `tensors` is finite, has a place in the model, and is for this dataset.
absl::Status CheckGivenWeights(const std::vector<NamedTensor>& tensors, const Shapes& needed,
                               const ModelOptions& model, const v1::Dataset& dataset) {
  for (const auto& [name, shape, values, note] : tensors) {
    if (IsByType(name) && !note.empty() && note != DigestOfTypes(dataset)) {
      return BadInput("the model was trained on other vertex or edge types than the dataset has");
    }
    if (&shape == BiasOf(tensors, 0)) CLEAVE_RETURN_IF_ERROR(CheckNotedColumns(note, dataset));
    if (std::ranges::count(needed, name, &Shapes::value_type::first) == 0 &&
        !BelongsToModule(name, model)) {
      return BadInput("the model has a weight '", name, "', for which a ", model.type->name(),
                      " model of ", model.layers, " layers has no place");
    }
    CLEAVE_RETURN_IF_ERROR(CheckFiniteWeights(name, values));
  }
  return absl::OkStatus();
}

// Whether each needed weight is among `tensors`, in its shape.
absl::Status CheckNeededWeights(const std::vector<NamedTensor>& tensors, const Shapes& needed,
                                const JobPlan& job) {
  const ModelOptions& model = job.model;
  for (const auto& [name, shape] : needed) {
    if (ShapeOf(tensors, name) != nullptr) continue;
    return BadInput("the model has no ", name, " of the shape ", ShapeText(shape));
  }
  const int64_t logits = CountLogits(tensors, model);
  for (const auto& [name, shape] : needed) {
    const Shape& found = *ShapeOf(tensors, name);
    if (found == shape) continue;
    if (logits != model.TaskOutputs() && logits > 0 && !job.predicts_links()) {
      return BadInput("the model has ", logits, " classes, but the ",
                      job.infers() ? "list of them" : "dataset", " has ", model.TaskOutputs());
    }
    return ShapeMismatch(name, found, shape, model);
  }
  return absl::OkStatus();
}

}  // namespace

void CompleteModel(std::vector<NamedTensor>& tensors, const JobPlan& job,
                   const v1::Dataset& dataset) {
  for (NamedTensor& tensor : tensors) {
    if (IsByType(tensor.name)) tensor.note = DigestOfTypes(dataset);
  }
  const EmbeddingOptions& options = job.inputs.embeddings;
  for (const EmbeddingOptions::Type& type : options.types) {
    if (type.count == 0) continue;
    tensors.push_back(
        {type.tensor, {type.count, options.width}, {}, IdDigests(dataset, type.index).back()});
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

int64_t CountLogits(const std::vector<NamedTensor>& tensors, const ModelOptions& model) {
  const Shape* bias = nullptr;
  if (model.edge_decoder) {
    bias = ShapeOf(tensors, absl::StrCat(EdgeDecoderOptions::kOutput, "bias"));
  } else if (model.output_layer) {
    if (!model.output_layer->module)
      bias = ShapeOf(tensors, absl::StrCat(kOutputLayerPrefix, "bias"));
  } else if (!model.module) {
    bias = BiasOf(tensors, model.layers - 1);
  }
  return bias == nullptr || bias->empty() ? 0 : bias->front();
}

absl::Status CheckModelFits(const ModelFile& file, const DecodedModel& decoded, const JobPlan& job,
                            const v1::Dataset& dataset) {
  const std::vector<NamedTensor>& tensors = decoded.tensors;
  const ModelOptions& model = job.model;
  if (!model.output_scales.empty() && std::ssize(model.output_scales) != model.TaskOutputs()) {
    return BadInput("the model scales ", model.output_scales.size(), " targets, but has ",
                    model.TaskOutputs(), " outputs");
  }
  const ParameterLayout layout = LayoutOf(model);
  Shapes needed;
  for (const ParameterSpec& spec : layout.parameters()) needed.emplace_back(spec.name, spec.shape);
  CLEAVE_RETURN_IF_ERROR(AddEmbeddings(tensors, job, dataset, needed));
  CLEAVE_RETURN_IF_ERROR(CheckGivenWeights(tensors, needed, model, dataset));
  CLEAVE_RETURN_IF_ERROR(CheckNeededWeights(tensors, needed, job));
  for (const NamedTensor& table : tensors) {
    if (!decoded.table_offsets.contains(table.name)) continue;
    CLEAVE_RETURN_IF_ERROR(ReadTable(file, decoded, table, table.shape.front(),
                                     [&](int64_t /*first*/, std::span<const float> rows) {
                                       return CheckFiniteWeights(table.name, rows);
                                     }));
  }
  return absl::OkStatus();
}

}  // namespace cleave
