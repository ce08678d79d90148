#include "worker/service/loaded_part.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "common/columns/encoders.h"
#include "common/job/dataset_view.h"
#include "common/job/model_files/safetensors.h"
#include "common/job/outputs.h"
#include "common/rpc/graph_reader.h"

namespace cleave {
namespace {

int OwnPart(const v1::Assignment& assignment) {
  return assignment.rank() % assignment.layout().parts();
}

int64_t FeatureBudget(const v1::Assignment& assignment) {
  return assignment.has_memory() ? assignment.memory().feature_bytes() : DeviceBudget::kUnlimited;
}

// The rows' hotness also chooses which activations of chunked inference stay on the device, and
// which of the learned embeddings' optimiser state.
bool KeepsHotness(const v1::Assignment& assignment) {
  return assignment.memory().activation_bytes() > 0 ||
         assignment.memory().embedding_state_bytes() > 0;
}

bool HasTargetValues(const JobPlan& job) {
  return job.trains() && !job.links && !job.sampling.temporal &&
         TraitsOf(job.task).targets == TaskTargets::kValues;
}

RowFormat InputFormat(const JobPlan& job) { return {job.model.features, job.inputs.precision}; }

// Writes rows that have the format `from` to a store that has the format `to`. Each is placed after
// `skipped` values, padded with zeros, and widened to float32 if `to` has that.
void WriteReshaped(std::span<const int32_t> rows, const void* values, RowFormat from, RowFormat to,
                   int64_t skipped, RowStore& store) {
  constexpr size_t kBufferBytes = size_t{1} << 20;
  const size_t most = kBufferBytes / to.bytes() + 1;
  std::vector<std::byte> reshaped(most * to.bytes());
  for (size_t first = 0; first < rows.size(); first += most) {
    const std::span some = rows.subspan(first, std::min(most, rows.size() - first));
    for (size_t i = 0; i < some.size(); ++i) {
      const std::byte* in = static_cast<const std::byte*>(values) + (first + i) * from.bytes();
      std::byte* out = &reshaped[i * to.bytes() + skipped * BytesOf(to.precision)];
      if (from.precision == to.precision) {
        std::memcpy(out, in, from.bytes());
        continue;
      }
      const auto* halves = reinterpret_cast<const uint16_t*>(in);
      std::transform(halves, halves + from.width, reinterpret_cast<float*>(out),
                     from.precision == Precision::kFp16 ? WidenFp16 : WidenBf16);
    }
    store.Write(some, reshaped.data());
  }
}

// Embeddings that lie beside features are written alone, which would leave the rest of a
// featureless type's rows undefined.
void ClearRows(const v1::Assignment& assignment, const VertexTable& vertices, int type,
               RowFormat format, RowStore& store) {
  const int64_t first = FirstVertex(assignment.dataset(), type);
  const int64_t end = first + assignment.dataset().vertex_types(type).count();
  std::vector<int32_t> rows;
  for (int64_t vertex = first; vertex < end; ++vertex) {
    if (vertices.owners[vertex] == OwnPart(assignment)) rows.push_back(vertices.rows[vertex]);
  }
  WriteReshaped(rows, rows.data(), {.width = 0}, format, 0, store);
}

void LoadFeatures(GraphReader& graph, const v1::Assignment& assignment, const JobPlan& job,
                  const VertexTable& vertices, RowStore& features) {
  const v1::Dataset& dataset = assignment.dataset();
  const RowFormat to = InputFormat(job);
  for (int type = 0; type < dataset.vertex_types_size(); ++type) {
    const RowFormat from{FeatureWidth(dataset, type), FeaturePrecision(dataset, type)};
    if (from.width == 0 && job.inputs.embeddings.beside_features) {
      ClearRows(assignment, vertices, type, to, features);
    }
    if (from.width == 0) continue;
    const auto write = [&](std::span<const int32_t> rows, const void* values) {
      if (from == to) {
        features.Write(rows, values);
      } else {
        WriteReshaped(rows, values, from, to, job.inputs.first_feature_columns[type], features);
      }
    };
    graph.ReadRows(assignment.layout(), OwnPart(assignment), vertices, type,
                   GraphReader::Rows::kFeatures, write);
  }
}

// The targets of regression or multi-label classification, by row. If the labels were imported as
// classes, each class's name is taken as a number.
std::vector<float> ReadTargetValues(GraphReader& graph, const v1::Assignment& assignment,
                                    const JobPlan& job, const VertexTable& vertices) {
  const int part = OwnPart(assignment);
  const v1::VertexType& type = assignment.dataset().vertex_types(job.target_type);
  const int64_t width = job.model.classes;
  std::vector<float> values(vertices.SizeOf(part) * width);
  if (!type.value_names().empty()) {
    graph.ReadRows(assignment.layout(), part, vertices, job.target_type, GraphReader::Rows::kValues,
                   [&](std::span<const int32_t> rows, const void* read) {
                     for (const auto* next = static_cast<const float*>(read);
                          const int32_t row : rows) {
                       std::copy_n(next, width, &values[row * width]);
                       next += width;
                     }
                   });
    return values;
  }
  for (int64_t vertex = 0; vertex < vertices.size(); ++vertex) {
    if (vertices.owners[vertex] != part || vertices.splits[vertex] == Split::kNone) continue;
    values[vertices.rows[vertex]] = NumberNamed(type.classes(vertices.labels[vertex])).value_or(0);
  }
  return values;
}

}  // namespace

LoadedPart LoadPart(const v1::Assignment& assignment, const JobPlan& job,
                    const Processor& processor, const std::stop_token& stop) {
  StoreClient store(assignment.store(), stop);
  GraphReader graph(store, assignment.dataset());
  const int own = OwnPart(assignment);
  const VertexTable vertices = graph.ReadVertices(assignment.layout(), job.target_type);
  // In-degree stands in for how often a vertex is sampled, which it matches in an undirected graph.
  std::vector<int32_t> hotness = vertices.ByRow(vertices.degrees, own);
  LoadedPart part{Labels(processor, vertices, own),
                  RowStore(processor, std::ssize(hotness), InputFormat(job),
                           DeviceBudget::On(processor, FeatureBudget(assignment)), hotness),
                  LearnedRows(job.inputs.embeddings, vertices, own)};
  part.features.KeepHotness(KeepsHotness(assignment) ? std::move(hotness) : std::vector<int32_t>());
  LoadFeatures(graph, assignment, job, vertices, part.features);
  if (HasTargetValues(job)) {
    part.labels.values.Assign(ReadTargetValues(graph, assignment, job, vertices));
  }
  return part;
}

PartVariant PartVariant::Of(const v1::Assignment& assignment, const JobPlan& job) {
  PartVariant variant{.feature_budget = FeatureBudget(assignment),
                      .keeps_hotness = KeepsHotness(assignment),
                      .has_target_values = HasTargetValues(job),
                      .target_type = job.target_type,
                      .first_feature_columns = job.inputs.first_feature_columns};
  if (const EmbeddingOptions& learned = job.inputs.embeddings; !learned.types.empty()) {
    variant.embedding_width = learned.width;
    variant.embedding_seed = learned.seed;
    variant.embeddings_beside_features = learned.beside_features;
  }
  const v1::Dataset& dataset = assignment.dataset();
  for (int type = 0; type < dataset.vertex_types_size() && variant.encoders.empty(); ++type) {
    if (NeedsEncoding(dataset, type)) variant.encoders = dataset.encoders().SerializeAsString();
  }
  return variant;
}

std::optional<int64_t> ActivationBudget(const v1::Assignment& assignment) {
  if (assignment.memory().chunk_size() == 0) return std::nullopt;
  return assignment.memory().activation_bytes();
}

std::vector<NamedTensor> InstallEmbeddings(const ModelFile& model, LearnedRows::Missing missing,
                                           LoadedPart& part) {
  absl::StatusOr<DecodedModel> decoded = model.empty() ? DecodedModel() : DecodeSafetensors(model);
  ThrowIfFailed(decoded.status());
  std::vector<NamedTensor>& tensors = decoded->tensors;
  const EmbeddingOptions& options = part.learned.options();
  for (const EmbeddingOptions::Type& type : options.types) {
    const auto table = std::ranges::find(tensors, type.tensor, &NamedTensor::name);
    if (table == tensors.end()) continue;
    if (table->shape.size() != 2 || table->shape.back() != options.width) {
      throw std::invalid_argument("the model's " + type.tensor + " has another width than the job");
    }
    const int64_t rows = std::min<int64_t>(table->shape.front(), type.count);
    ThrowIfFailed(
        ReadTable(model, *decoded, *table, rows, [&](int64_t first, std::span<const float> values) {
          part.learned.WriteOwn(static_cast<int32_t>(type.first + first), values, part.features);
          return absl::OkStatus();
        }));
  }
  part.learned.Initialize(tensors, missing, part.features);
  std::erase_if(tensors, [&](const NamedTensor& tensor) {
    return decoded->table_offsets.contains(tensor.name);
  });
  return std::move(tensors);
}

}  // namespace cleave
