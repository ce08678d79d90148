#include "worker/service/loaded_part.h"

#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/columns/encoders.h"
#include "common/job/model_config.h"
#include "common/job/model_file.h"
#include "common/job/task_config.h"
#include "common/rpc/graph_reader.h"

namespace cleave {
namespace {

int64_t FeatureBytes(const v1::Assignment& assignment) {
  const bool pages =
      assignment.has_memory() && !LearnsInputs(assignment.config(), assignment.dataset());
  return pages ? assignment.memory().feature_bytes() : DeviceBudget::kUnlimited;
}

bool RanksRows(const v1::Assignment& assignment) {
  return assignment.memory().activation_bytes() > 0;
}

bool NeedsValues(const v1::JobConfig& config) {
  return !config.has_infer() && !PredictsLinks(config) &&
         OutputKind(config) != v1::Classes::KIND_UNSPECIFIED;
}

// Puts rows behind `skipped` values, pads them with zeros, and widens them to float32 if that is
// what `to` has.
void WriteReshaped(std::span<const int32_t> rows, const void* values, RowFormat from, RowFormat to,
                   int64_t skipped, RowStore& store) {
  const size_t most = (1 << 20) / to.bytes() + 1;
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

// By row. Classes stand for the numbers that they are named.
std::vector<float> ReadValues(GraphReader& graph, const v1::Assignment& assignment, int part,
                              const VertexTable& vertices) {
  const int target = TargetType(assignment.config(), assignment.dataset());
  const v1::VertexType& type = assignment.dataset().vertex_types(target);
  const int64_t width = OutputWidth(assignment.config(), assignment.dataset());
  std::vector<float> values(vertices.SizeOf(part) * width);
  if (!type.value_names().empty()) {
    graph.ReadRows(assignment.layout(), part, vertices, target, GraphReader::Rows::kValues,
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

LoadedPart LoadPart(const v1::Assignment& assignment, const Processor& processor,
                    const std::stop_token& stop) {
  const v1::LayoutKey& layout = assignment.layout();
  const v1::JobConfig& config = assignment.config();
  const v1::Dataset& dataset = assignment.dataset();
  StoreClient store(assignment.store(), stop);
  GraphReader graph(store, dataset);
  const int own = assignment.rank() % layout.parts();
  const RowFormat format{std::ranges::max(InputWidths(config, dataset)),
                         InputPrecision(config, dataset)};
  const VertexTable vertices = graph.ReadVertices(layout, TargetType(config, dataset));
  // In-degree stands in for how often a vertex is drawn, which it matches in an undirected graph.
  std::vector<int32_t> heat = vertices.ByRow(vertices.degrees, own);
  LoadedPart part{Labels(processor, vertices, own),
                  RowStore(processor, std::ssize(heat), format,
                           DeviceBudget::On(processor, FeatureBytes(assignment)), heat),
                  LearnedRows(EmbeddingOptionsOf(config, dataset), vertices, own)};
  part.features.Rank(RanksRows(assignment) ? std::move(heat) : std::vector<int32_t>());
  for (int type = 0; type < dataset.vertex_types_size(); ++type) {
    const RowFormat from{FeatureWidth(dataset, type), FeaturePrecision(dataset, type)};
    if (from.width == 0) continue;
    graph.ReadRows(layout, own, vertices, type, GraphReader::Rows::kFeatures,
                   [&](std::span<const int32_t> rows, const void* values) {
                     if (from == format) {
                       part.features.Write(rows, values);
                     } else {
                       WriteReshaped(rows, values, from, format,
                                     LearnedWidth(config, dataset, type), part.features);
                     }
                   });
  }
  if (NeedsValues(config)) part.labels.values.Assign(ReadValues(graph, assignment, own, vertices));
  return part;
}

std::string PartVariant(const v1::Assignment& assignment) {
  const v1::JobConfig& config = assignment.config();
  const EmbeddingOptions learned = EmbeddingOptionsOf(config, assignment.dataset());
  // Models whose encoders change nothing share a part.
  std::string encoding;
  for (int type = 0; type < assignment.dataset().vertex_types_size(); ++type) {
    if (NeedsEncoding(assignment.dataset(), type))
      encoding = assignment.dataset().encoders().SerializeAsString();
  }
  return absl::StrCat(FeatureBytes(assignment), " ", RanksRows(assignment), NeedsValues(config),
                      " ", TargetType(config, assignment.dataset()),
                      learned.types.empty() ? ""
                                            : absl::StrCat(" ", learned.width, " ", learned.seed,
                                                           learned.beside_features),
                      " ", encoding);
}

std::optional<int64_t> SweepRoom(const v1::Assignment& assignment) {
  if (assignment.memory().chunk_size() == 0) return std::nullopt;
  return assignment.memory().activation_bytes();
}

std::vector<NamedTensor> SetEmbeddings(const std::string& model, LearnedRows::Fresh fresh,
                                       LoadedPart& part) {
  absl::StatusOr<std::vector<NamedTensor>> tensors =
      model.empty() ? std::vector<NamedTensor>() : DecodeSafetensors(model);
  ThrowIfFailed(tensors.status());
  part.learned.Initialize(*tensors, fresh, part.features);
  std::erase_if(*tensors, [](const NamedTensor& tensor) {
    return tensor.name.starts_with(EmbeddingOptions::kPrefix);
  });
  return *std::move(tensors);
}

}  // namespace cleave
