#include "common/rpc/graph_reader.h"

#include <limits>
#include <numeric>

#include "common/columns/encoders.h"
#include "common/graph/precision.h"
#include "common/graph/text_hash.h"
#include "common/job/dataset_view.h"
#include "common/job/layout_names.h"
#include "common/rpc/attempt_calls.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

using Stub = v1::GraphStoreService::Stub;

template <typename Request>
Request Selecting(const v1::LayoutKey& layout, int part, int type) {
  Request request;
  v1::Selection& selection = *request.mutable_selection();
  *selection.mutable_layout() = StoredKey(layout);
  selection.set_vertex_type(type);
  selection.set_part(part);
  if (layout.slices().empty()) return request;
  selection.set_part(std::accumulate(layout.slices().begin(), layout.slices().begin() + part, 0));
  selection.set_more_parts(layout.slices(part) - 1);
  return request;
}

// A layout for unequal workers is stored with many equal parts, called slices. This gives each real
// part its slices, one after another.
void JoinSlices(const v1::LayoutKey& layout, VertexTable& vertices) {
  std::vector<int32_t> sizes(StoredKey(layout).parts());
  for (const int32_t slice : vertices.owners) ++sizes[slice];
  std::vector<int32_t> owners;
  std::vector<int32_t> first_rows;
  for (int part = 0; part < layout.parts(); ++part) {
    for (int32_t slice = 0, row = 0; slice < layout.slices(part); ++slice) {
      first_rows.push_back(row);
      row += sizes[owners.size()];
      owners.push_back(part);
    }
  }
  for (int64_t vertex = 0; vertex < vertices.size(); ++vertex) {
    vertices.rows[vertex] += first_rows[vertices.owners[vertex]];
    vertices.owners[vertex] = owners[vertices.owners[vertex]];
  }
}

v1::LayoutKey OnePartLayout(const v1::Dataset& dataset) {
  v1::LayoutKey whole;
  *whole.mutable_dataset() = dataset.ref();
  whole.set_parts(1);
  return whole;
}

// A view of the message, with every column that it has.
TopologyChunk ChunkIn(const v1::ReadTopologyResponse& response) {
  TopologyChunk chunk{ValuesIn<int64_t>(response.edge_counts()),
                      ValuesIn<int64_t>(response.sources())};
  ForEachEdgeColumn(
      [&]<typename Column>(Column) { chunk.columns.SetBytes<Column>(Column::In(response)); });
  return chunk;
}

EdgeColumnSet ScannedColumns(bool with_weights) {
  return EdgeColumnSet()
      .With<edge_column::Time>()
      .With<edge_column::Label>()
      .With<edge_column::Weight>(with_weights);
}

// Pairs edges with their destinations, across the chunks of one part. Without `owners`, that is the
// whole graph.
class EdgeScanner {
 public:
  explicit EdgeScanner(const TakeEdge& take, std::span<const int32_t> owners = {}, int part = 0)
      : take_(take), owners_(owners), part_(part) {}

  void Take(const TopologyChunk& chunk) {
    size_t next = 0;
    const auto drain = [&] {
      for (; missing_ > 0 && next < chunk.sources.size(); --missing_) {
        take_(TypedEdge::Of(chunk, next++, destination_, place_++));
      }
    };
    drain();
    for (const int64_t count : chunk.edge_counts) {
      do ++destination_;
      while (destination_ < std::ssize(owners_) && owners_[destination_] != part_);
      missing_ = count;
      place_ = 0;
      drain();
    }
  }

 private:
  const TakeEdge& take_;
  const std::span<const int32_t> owners_;
  const int part_;
  int32_t destination_ = -1;
  int32_t place_ = 0;
  int64_t missing_ = 0;
};

}  // namespace

GraphReader::GraphReader(StoreClient& store, const v1::Dataset& dataset)
    : store_(store), dataset_(dataset), types_(TypesOf(dataset)) {}

void GraphReader::ForEachVertexChunk(
    int type, const std::function<void(const v1::ReadVerticesResponse&)>& take, bool with_times) {
  v1::ReadVerticesRequest request;
  request.set_with_times(with_times);
  *request.mutable_dataset() = dataset_.ref();
  request.set_vertex_type(type);
  store_.Read(&Stub::ReadVertices, request, take);
}

VertexTable GraphReader::ReadVertices(const v1::LayoutKey& layout, int target) {
  VertexTable vertices;
  for (auto* values : {&vertices.owners, &vertices.rows, &vertices.labels, &vertices.degrees}) {
    values->reserve(types_.starts.back());
  }
  vertices.splits.reserve(types_.starts.back());
  for (int type = 0; type < types_.vertex_types(); ++type) {
    ForEachVertexChunk(type, [&](const v1::ReadVerticesResponse& response) {
      ThrowIfFailed(AppendBytes(response.labels(), vertices.labels));
      if (type == target) ThrowIfFailed(AppendBytes(response.splits(), vertices.splits));
      vertices.splits.resize(vertices.labels.size(), Split::kNone);
      for (const int64_t degree : ValuesIn<int64_t>(response.degrees())) {
        if (degree >= std::numeric_limits<int32_t>::max()) {
          throw std::length_error("a vertex has 2^31 in-edges or more");
        }
        vertices.degrees.push_back(static_cast<int32_t>(degree));
      }
    });
  }
  if (IsImplied(layout)) {
    vertices.owners.resize(vertices.labels.size());
    vertices.rows.resize(vertices.labels.size());
    std::iota(vertices.rows.begin(), vertices.rows.end(), 0);
    return vertices;
  }
  store_.ReadLayout(StoredKey(layout), /*inherited=*/false, vertices.owners, vertices.rows);
  if (!layout.slices().empty()) JoinSlices(layout, vertices);
  return vertices;
}

std::vector<Split> GraphReader::ReadSplits() {
  std::vector<Split> splits;
  for (int type = 0; type < types_.vertex_types(); ++type) {
    ForEachVertexChunk(type, [&](const v1::ReadVerticesResponse& response) {
      ThrowIfFailed(AppendBytes(response.splits(), splits));
    });
  }
  return splits;
}

GraphTypes GraphReader::ReadTypes() {
  GraphTypes types = types_;
  for (int type = 0; type < types.vertex_types(); ++type) {
    if (dataset_.vertex_types(type).removed() == 0) continue;
    ForEachVertexChunk(type, [&](const v1::ReadVerticesResponse& response) {
      for (const int64_t vertex : ValuesIn<int64_t>(response.removed())) {
        types.removed.push_back(static_cast<int32_t>(types.starts[type] + vertex));
      }
    });
  }
  return types;
}

std::vector<int64_t> GraphReader::ReadVertexTimes() {
  std::vector<int64_t> times;
  if (std::ranges::none_of(dataset_.vertex_types(), &v1::VertexType::timed)) return times;
  const auto append = [&](const v1::ReadVerticesResponse& response) {
    ThrowIfFailed(AppendBytes(response.times(), times));
  };
  for (int type = 0; type < types_.vertex_types(); ++type) {
    if (dataset_.vertex_types(type).timed()) ForEachVertexChunk(type, append, /*with_times=*/true);
    times.resize(types_.starts[type + 1], kTimeless);
  }
  return times;
}

int64_t GraphReader::ReadPresent() {
  int64_t latest = kTimeless;
  for (const int64_t time : ReadVertexTimes()) latest = std::max(latest, time);
  if (std::ranges::any_of(dataset_.edge_types(), &v1::EdgeType::timed)) {
    Edges()([&](const TypedEdge& edge) { latest = std::max(latest, edge.time); });
  }
  return CutoffAfter(latest);
}

TimedTargets GraphReader::ReadTableOfTargets(int type) {
  v1::ReadTargetsRequest request;
  *request.mutable_dataset() = dataset_.ref();
  request.set_vertex_type(type);
  TimedTargets targets;
  std::vector<int64_t> vertices;
  std::vector<int64_t> times;
  store_.Read(&Stub::ReadTargets, request, [&](const v1::ReadTargetsResponse& response) {
    ThrowIfFailed(AppendBytes(response.vertices(), vertices));
    ThrowIfFailed(AppendBytes(response.times(), times));
    ThrowIfFailed(AppendBytes(response.labels(), targets.labels));
    ThrowIfFailed(AppendBytes(response.splits(), targets.splits));
    ThrowIfFailed(AppendBytes(response.values(), targets.values));
  });
  for (size_t i = 0; i < vertices.size(); ++i) {
    targets.vertices.push_back(
        {CutoffAfter(times.at(i)), static_cast<int32_t>(types_.starts[type] + vertices[i])});
  }
  return targets;
}

TimedTargets GraphReader::ReadTimedTargets(int type) {
  if (dataset_.vertex_types(type).targets() > 0) return ReadTableOfTargets(type);
  TimedTargets targets;
  std::vector<int64_t> times;
  const auto append = [&](const v1::ReadVerticesResponse& response) {
    ThrowIfFailed(AppendBytes(response.labels(), targets.labels));
    ThrowIfFailed(AppendBytes(response.splits(), targets.splits));
    ThrowIfFailed(AppendBytes(response.times(), times));
  };
  ForEachVertexChunk(type, append, /*with_times=*/true);
  times.resize(targets.labels.size(), kTimeless);
  const int64_t present = std::ranges::count(times, kTimeless) > 0 ? ReadPresent() : 0;
  for (int32_t vertex = types_.starts[type]; const int64_t time : times) {
    targets.vertices.push_back({time == kTimeless ? present : CutoffAfter(time), vertex++});
  }
  return targets;
}

void GraphReader::StreamEdges(const v1::LayoutKey& layout, int part, EdgeColumnSet columns,
                              bool held_out, const TakeTopology& take) {
  std::vector<int64_t> sources;
  std::vector<int64_t> times;
  // The store numbers each vertex type from 0, and sends a time even for a type that has none.
  const auto translate = [&](const v1::ReadTopologyResponse& response) {
    TopologyChunk chunk = ChunkIn(response);
    const auto type_of = [&](size_t edge) { return chunk.columns.At<edge_column::Type>(edge); };
    if (types_.vertex_types() > 1) {
      sources.assign(chunk.sources.begin(), chunk.sources.end());
      for (size_t edge = 0; edge < sources.size(); ++edge) {
        sources[edge] += types_.starts[types_.relations[type_of(edge)].from];
      }
      chunk.sources = sources;
    }
    const std::span stored_times = chunk.columns.Get<edge_column::Time>();
    times.assign(stored_times.begin(), stored_times.end());
    for (size_t edge = 0; edge < times.size(); ++edge) {
      if (!dataset_.edge_types(type_of(edge)).timed()) times[edge] = kTimeless;
    }
    chunk.columns.Set<edge_column::Time>(times);
    take(chunk);
  };
  for (int type = 0; type < types_.vertex_types(); ++type) {
    auto request = Selecting<v1::ReadTopologyRequest>(layout, part, type);
    ForEachEdgeColumn([&]<typename Column>(Column) {
      if (columns.Has<Column>()) Column::Request(request);
    });
    request.set_held_out(held_out);
    store_.Read(&Stub::ReadTopology, request, translate);
  }
}

void GraphReader::ReadTopology(const v1::LayoutKey& layout, int part, EdgeColumnSet columns,
                               const TakeTopology& take) {
  StreamEdges(layout, part, columns, /*held_out=*/false, take);
}

void GraphReader::ReadWholeTopology(EdgeColumnSet columns, const TakeTopology& take) {
  ReadTopology(OnePartLayout(dataset_), 0, columns, take);
}

ScanEdges GraphReader::Edges(bool with_weights) {
  const EdgeColumnSet columns = ScannedColumns(with_weights);
  return [this, columns](const TakeEdge& take) {
    for (const bool held_out : {false, true}) {
      EdgeScanner scanner(take);
      StreamEdges(OnePartLayout(dataset_), 0, columns, held_out,
                  std::bind_front(&EdgeScanner::Take, &scanner));
    }
  };
}

void GraphReader::ScanPart(const v1::LayoutKey& layout, int part, const VertexTable& vertices,
                           bool held_out, const TakeEdge& take, bool with_weights) {
  EdgeScanner scanner(take, vertices.owners, part);
  StreamEdges(layout, part, ScannedColumns(with_weights), held_out,
              std::bind_front(&EdgeScanner::Take, &scanner));
}

void GraphReader::ReadEdgeFeatures(const v1::LayoutKey& layout, int part, bool held_out,
                                   const std::function<void(std::span<const float>)>& take) {
  for (int type = 0; type < types_.vertex_types(); ++type) {
    auto request = Selecting<v1::ReadEdgeFeaturesRequest>(layout, part, type);
    request.set_held_out(held_out);
    *request.mutable_encoders() = dataset_.encoders();
    store_.Read(&Stub::ReadEdgeFeatures, request,
                [&](const v1::ReadEdgeFeaturesResponse& response) {
                  take(ValuesIn<float>(response.features()));
                });
  }
}

std::vector<uint64_t> GraphReader::ReadIdHashes() {
  std::vector<uint64_t> hashes;
  hashes.reserve(types_.starts.back());
  for (int type = 0; type < types_.vertex_types(); ++type) {
    store_.ReadIds(dataset_.ref(), type, [&](const v1::ValueColumn& ids) {
      if (ids.kind() == v1::ValueColumn::KIND_INTEGER) {
        std::ranges::transform(ValuesIn<int64_t>(ids.data()), std::back_inserter(hashes), HashId);
      }
      for (uint32_t start = 0; const uint32_t end : ValuesIn<uint32_t>(ids.ends())) {
        hashes.push_back(HashText(std::string_view(ids.data()).substr(start, end - start)));
        start = end;
      }
    });
  }
  if (std::ssize(hashes) != types_.starts.back())
    throw std::runtime_error("the store sent too few ids");
  return hashes;
}

EdgeSplit GraphReader::ReadEdgeSplit(const JobPlan& job) {
  GraphTypes types = ReadTypes();
  if (job.sampling.temporal && job.predicts_links()) types.times = ReadVertexTimes();
  EdgeSplit split =
      EdgeSplitOf(job.links.value(), job.trains(), std::move(types), dataset_.encoders());
  // A job without encoders was stored in format 1, and must resume on the split that it began on.
  const bool by_ids = split.rule() != EdgeSplit::Rule::kStored && dataset_.has_encoders();
  split.Settle(Edges(), by_ids ? ReadIdHashes() : std::vector<uint64_t>());
  return split;
}

void GraphReader::ReadRows(const v1::LayoutKey& layout, int part, const VertexTable& vertices,
                           int type, Rows kind, const TakeRows& take) {
  const v1::VertexType& stored = dataset_.vertex_types(type);
  const int64_t row_bytes =
      kind == Rows::kValues
          ? stored.value_names_size() * int64_t{sizeof(float)}
          : FeatureWidth(dataset_, type) * BytesOf(FeaturePrecision(dataset_, type));
  int64_t vertex = types_.starts[type];
  int64_t missing = std::count(vertices.owners.begin() + vertex,
                               vertices.owners.begin() + types_.starts[type + 1], part);
  auto request = Selecting<v1::ReadFeaturesRequest>(layout, part, type);
  request.set_values(kind == Rows::kValues);
  if (kind == Rows::kFeatures && NeedsEncoding(dataset_, type)) {
    *request.mutable_encoders() = dataset_.encoders();
  }
  std::vector<int32_t> rows;
  store_.Read(&Stub::ReadFeatures, request, [&](const v1::ReadFeaturesResponse& response) {
    const int64_t count = std::min(missing, std::ssize(response.features()) / row_bytes);
    for (rows.clear(); std::ssize(rows) < count; ++vertex) {
      if (vertices.owners[vertex] == part) rows.push_back(vertices.rows[vertex]);
    }
    take(rows, response.features().data());
    missing -= count;
  });
  if (missing > 0) throw std::runtime_error("the store sent too few rows");
}

}  // namespace cleave
