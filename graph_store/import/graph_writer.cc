#include "graph_store/import/graph_writer.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "common/graph/keyed_random.h"
#include "common/job/job_config.h"

namespace cleave::store {
namespace {

// The description travels in one message, with room for a job's settings beside it.
constexpr size_t kMaxDescriptionBytes = size_t{16} << 20;

// The split belongs to the dataset, so no job's seed changes it.
constexpr int64_t kSplitSeed = 0;

// One vertex type in stable-id order.
struct SortedVertices {
  InputVertices* input = nullptr;
  SortedValues ids;
  std::vector<int32_t> labels;
  std::vector<uint8_t> splits;
};

void SetCounts(const std::array<int64_t, 4>& by_split, v1::SplitCounts& counts) {
  counts.set_train(by_split[kTrain]);
  counts.set_val(by_split[kVal]);
  counts.set_test(by_split[kTest]);
}

// Shuffles the labelled vertices and cuts off two tenths, rounded down so that one always trains.
void DrawSplit(int32_t vertex_type, SortedVertices& vertices) {
  const KeyedRandom random = KeyedRandom(kSplitSeed, Purpose::kSplit).With(vertex_type);
  std::vector<std::pair<uint64_t, int64_t>> shuffled;
  for (int64_t vertex = 0; vertex < std::ssize(vertices.labels); ++vertex) {
    if (vertices.labels[vertex] >= 0) shuffled.emplace_back(random.With(vertex).key(), vertex);
  }
  std::sort(shuffled.begin(), shuffled.end());
  const size_t tenth = shuffled.size() / 10;
  for (size_t i = 0; i < shuffled.size(); ++i) {
    vertices.splits[shuffled[i].second] = i < tenth ? kVal : i < 2 * tenth ? kTest : kTrain;
  }
}

SortedVertices SortVertices(InputVertices& input, int32_t vertex_type, v1::VertexType& type) {
  const size_t count = input.ids.size();
  SortedVertices sorted{&input, std::exchange(input.ids, {}).Sort(),
                        std::vector<int32_t>(count, -1), std::vector<uint8_t>(count, kNoSplit)};
  const SortedValues classes = input.classes.Sort();
  for (size_t code = 0; code < input.labels.size(); ++code) {
    const uint32_t vertex = sorted.ids.ranks[code];
    if (input.labels[code] >= 0) sorted.labels[vertex] = classes.ranks[input.labels[code]];
    sorted.splits[vertex] = input.splits[code];
  }
  type.set_split_generated(!input.has_splits && !classes.ranks.empty());
  if (type.split_generated()) DrawSplit(vertex_type, sorted);

  type.set_name(input.name);
  type.set_count(count);
  type.set_text_ids(sorted.ids.text);
  type.set_feature_width(input.feature_width);
  for (const std::string& column : input.feature_columns) type.add_feature_columns(column);
  for (size_t i = 0; i < classes.ranks.size(); ++i) type.add_classes(classes.ToString(i));
  type.set_text_classes(classes.text);
  std::array<int64_t, 4> by_split = {};
  for (size_t vertex = 0; vertex < count; ++vertex) {
    if (sorted.labels[vertex] >= 0) ++by_split[sorted.splits[vertex]];
  }
  type.set_labelled(std::reduce(by_split.begin(), by_split.end()));
  SetCounts(by_split, *type.mutable_splits());
  return sorted;
}

// Sorts the edge types by name and endpoints, and replaces every code by its stable number.
std::vector<EdgeList> SortEdgeTypes(InputGraph& graph, const std::vector<uint32_t>& type_ranks,
                                    const std::vector<SortedVertices>& vertices,
                                    v1::Dataset& dataset) {
  std::deque<InputEdges>& inputs = graph.edge_types();
  const std::vector<uint32_t> name_ranks = graph.edge_type_names().Sort().ranks;
  std::vector<int32_t> order(inputs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int32_t code) {
    const InputEdges& edges = inputs[code];
    return std::tuple(name_ranks[edges.name_code], type_ranks[edges.list.from],
                      type_ranks[edges.list.to]);
  });
  std::vector<int32_t> ranks(order.size());
  for (size_t rank = 0; rank < order.size(); ++rank) ranks[order[rank]] = rank;

  std::vector<EdgeList> lists;
  for (const int32_t code : order) {
    EdgeList& list = lists.emplace_back(std::move(inputs[code].list));
    list.from = type_ranks[list.from];
    list.to = type_ranks[list.to];
    if (list.reverse_type >= 0) list.reverse_type = ranks[list.reverse_type];
    for (uint32_t& vertex : list.sources) vertex = vertices[list.from].ids.ranks[vertex];
    for (uint32_t& vertex : list.destinations) vertex = vertices[list.to].ids.ranks[vertex];

    v1::EdgeType& type = *dataset.add_edge_types();
    type.set_name(inputs[code].name);
    type.set_from(list.from);
    type.set_to(list.to);
    type.set_undirected(list.reverse_type >= 0);
    type.set_weighted(!list.weights.empty());
    type.set_timed(!list.times.empty());
  }
  for (const EdgeList& list : lists) {
    if (list.undirected.empty()) continue;
    v1::EdgeType& reverse = *dataset.mutable_edge_types(list.reverse_type);
    if (!list.weights.empty()) reverse.set_weighted(true);
    if (!list.times.empty()) reverse.set_timed(true);
  }
  return lists;
}

absl::Status WriteIds(const SortedValues& ids, int32_t type, Draft& draft) {
  if (!ids.text) return draft.Append({Array::kIds, type}, AsBytes(ids.integers));
  std::string text;
  std::vector<int64_t> offsets = {0};
  for (const std::string& id : ids.texts) offsets.push_back(std::ssize(text.append(id)));
  CLEAVE_RETURN_IF_ERROR(draft.Append({Array::kIds, type}, text));
  return draft.Append({Array::kIdOffsets, type}, AsBytes(offsets));
}

absl::Status WriteFeatures(const SortedVertices& vertices, int32_t type, Precision precision,
                           Draft& draft) {
  const size_t row_bytes = vertices.input->feature_width * BytesOf(precision);
  if (row_bytes == 0) return absl::OkStatus();
  const std::vector<InputVertices::Chunk> chunks = std::move(vertices.input->chunks);
  std::vector<const char*> rows(vertices.labels.size());
  for (const InputVertices::Chunk& chunk : chunks) {
    for (size_t row = 0; row < chunk.features.size() / row_bytes; ++row) {
      rows[vertices.ids.ranks[chunk.first_code + row]] = chunk.features.data() + row * row_bytes;
    }
  }
  std::string block;
  for (const char* row : rows) {
    block.append(row, row_bytes);
    if (block.size() + row_bytes > kChunkBytes) {
      CLEAVE_RETURN_IF_ERROR(draft.Append({Array::kFeatures, type}, block, row_bytes));
      block.clear();
    }
  }
  return draft.Append({Array::kFeatures, type}, block, row_bytes);
}

absl::Status WriteVertices(const SortedVertices& vertices, int32_t type, Precision precision,
                           Draft& draft) {
  CLEAVE_RETURN_IF_ERROR(WriteIds(vertices.ids, type, draft));
  CLEAVE_RETURN_IF_ERROR(draft.Append({Array::kLabels, type}, AsBytes(vertices.labels)));
  CLEAVE_RETURN_IF_ERROR(draft.Append({Array::kSplits, type}, AsBytes(vertices.splits)));
  return WriteFeatures(vertices, type, precision, draft);
}

absl::Status WriteInEdges(const InEdges& edges, int32_t type, Draft& draft) {
  const Csc& held_out = edges.held_out;
  const std::pair<Array, std::string_view> arrays[] = {
      {Array::kDegrees, AsBytes(edges.degrees)},
      {Array::kOffsets, AsBytes(edges.messages.offsets)},
      {Array::kSources, AsBytes(edges.messages.sources)},
      {Array::kEdgeTypes, AsBytes(edges.messages.types)},
      {Array::kWeights, AsBytes(edges.messages.weights)},
      {Array::kTimes, AsBytes(edges.messages.times)},
      {Array::kEdgeSplits, AsBytes(edges.messages.splits)},
      {Array::kHeldOutOffsets, held_out.sources.empty() ? "" : AsBytes(held_out.offsets)},
      {Array::kHeldOutSources, AsBytes(held_out.sources)},
      {Array::kHeldOutEdgeTypes, AsBytes(held_out.types)},
      {Array::kHeldOutWeights, AsBytes(held_out.weights)},
      {Array::kHeldOutTimes, AsBytes(held_out.times)},
      {Array::kHeldOutEdgeSplits, AsBytes(held_out.splits)}};
  for (const auto& [array, bytes] : arrays) {
    CLEAVE_RETURN_IF_ERROR(draft.Append({array, type}, bytes));
  }
  return absl::OkStatus();
}

absl::Status WriteEdges(const std::vector<EdgeList>& lists, v1::Dataset& dataset, Draft& draft) {
  std::vector<EdgeCounts> counts(lists.size());
  for (int32_t type = 0; type < dataset.vertex_types_size(); ++type) {
    v1::VertexType& vertices = *dataset.mutable_vertex_types(type);
    vertices.set_isolated(CountIsolated(lists, type, vertices.count()));
    CLEAVE_RETURN_IF_ERROR(
        WriteInEdges(BuildInEdges(lists, type, vertices.count(), counts), type, draft));
  }
  for (int32_t type = 0; type < dataset.edge_types_size(); ++type) {
    v1::EdgeType& edges = *dataset.mutable_edge_types(type);
    edges.set_count(std::reduce(counts[type].by_split.begin(), counts[type].by_split.end()));
    edges.set_reverses_added(counts[type].reverses_added);
    edges.set_duplicates(counts[type].duplicates);
    edges.set_self_loops(counts[type].self_loops);
    SetCounts(counts[type].by_split, *edges.mutable_splits());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Dataset> WriteGraph(InputGraph graph, bool require_trainable, Draft& draft) {
  v1::Dataset dataset;
  const std::vector<uint32_t> type_ranks = graph.vertex_type_names().Sort().ranks;
  std::vector<SortedVertices> vertices(type_ranks.size());
  for (size_t i = 0; i < type_ranks.size(); ++i) dataset.add_vertex_types();
  for (size_t code = 0; code < type_ranks.size(); ++code) {
    const int32_t type = type_ranks[code];
    vertices[type] =
        SortVertices(graph.vertex_types()[code], type, *dataset.mutable_vertex_types(type));
  }
  if (require_trainable) {
    const InputVertices& first = graph.vertex_types().front();
    CLEAVE_RETURN_IF_ERROR(
        Annotate(CheckTrainable(dataset), first.declared ? first.file : "there is no vertex file"));
  }
  const std::vector<EdgeList> lists = SortEdgeTypes(graph, type_ranks, vertices, dataset);
  if (dataset.ByteSizeLong() > kMaxDescriptionBytes) {
    return BadInput("the names of the dataset's classes, types and columns take ",
                    dataset.ByteSizeLong(), " bytes; the limit is ", kMaxDescriptionBytes);
  }
  for (int32_t type = 0; type < dataset.vertex_types_size(); ++type) {
    dataset.mutable_vertex_types(type)->set_feature_precision(
        static_cast<v1::Precision>(graph.precision()));
    CLEAVE_RETURN_IF_ERROR(WriteVertices(vertices[type], type, graph.precision(), draft));
  }
  CLEAVE_RETURN_IF_ERROR(WriteEdges(lists, dataset, draft));
  return dataset;
}

}  // namespace cleave::store
