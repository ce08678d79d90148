#include "graph_store/import/input_graph.h"

#include <algorithm>
#include <utility>

#include "common/graph/keyed_random.h"
#include "graph_store/names.h"

namespace cleave::store {
namespace {

static_assert(kTrain == uint8_t{v1::SPLIT_TRAIN} && kVal == uint8_t{v1::SPLIT_VAL} &&
              kTest == uint8_t{v1::SPLIT_TEST});

Value TypeName(const std::string& name) { return Value::FromText(name, /*typed=*/false); }

// One end of a chunk's edges.
struct Endpoint {
  absl::Status Refuse(const v1::RowOrigin& origin, int64_t row) const {
    if (!ids.Has(row)) return BadCell(origin, row, column, "the id is missing");
    const std::string type = vertices.name.empty() ? "" : " of type " + Quoted(vertices.name);
    return BadCell(origin, row, column,
                   absl::StrCat("unknown vertex ", Quoted(ids.At(row).ToString()), type,
                                ": no vertex file has this id"));
  }

  // Returns how many rows come before the first that must be refused.
  int64_t Encode(int64_t rows, std::vector<uint32_t>& codes) const {
    codes.resize(rows);
    const uint32_t known = vertices.declared ? vertices.labels.size() : ValueDictionary::kMaxSize;
    const std::string_view integers = ids.Integers();
    for (int64_t row = 0; row < rows; ++row) {
      if (!integers.empty()) {
        codes[row] = vertices.ids.Add(ValueAt<int64_t>(integers, row));
      } else {
        codes[row] = ids.Has(row) ? vertices.ids.Add(ids.At(row)) : known;
      }
      if (codes[row] >= known) return row;
    }
    return rows;
  }

  std::string_view column;
  ColumnView ids;
  InputVertices& vertices;
};

void MeasureAsymmetry(const EdgeBatch& batch, std::deque<InputEdgeType>& types) {
  InputEdgeType* const only =
      batch.types.empty() && !batch.sources.empty() ? &types[batch.header.type] : nullptr;
  for (size_t row = 0; row < batch.sources.size(); ++row) {
    const uint64_t source = batch.sources[row];
    const uint64_t destination = batch.destinations[row];
    const uint64_t pair = std::min(source, destination) << 32 | std::max(source, destination);
    const int64_t sign = (source < destination ? 1 : 0) - (source > destination ? 1 : 0);
    const uint64_t term = sign * KeyedRandom().With(pair).key();
    InputEdgeType& type = only != nullptr ? *only : types[batch.types[row]];
    type.asymmetry += term;
    if (batch.splits.empty() || batch.splits[row] < kVal) type.asymmetry_of_messages += term;
  }
}

void Count(const v1::EdgeChunk& chunk, int64_t rows, InputEdgeType& type) {
  if (rows == 0) return;
  type.rows += rows;
  type.undirected_rows += chunk.undirected() ? rows : 0;
  type.weighted |= !chunk.weights().empty();
  type.timed |= !chunk.times().empty();
  type.has_splits |= !chunk.splits().empty();
}

}  // namespace

absl::Status InputGraph::AddVertices(const v1::VertexChunk& chunk) {
  if (chunk.remove()) return BadInput(chunk.origin().file(), ": 'remove' is for an append");
  if (edges_began_) {
    return BadInput(chunk.origin().file(), ": vertex chunks must come before edge chunks");
  }
  if (CheckBudget().ok()) {
    return vertex_types_[VertexTypeCode(chunk.type())].Add(chunk, feature_buffer_);
  }
  CLEAVE_RETURN_IF_ERROR(CheckRows(chunk.origin(), chunk.rows()));
  dropped_.vertices += chunk.rows();
  dropped_.feature_bytes += chunk.features().size() / sizeof(float) * BytesOf(precision_);
  if (std::ranges::any_of(vertex_types_, [](const auto& type) { return type.ids.is_text(); })) {
    dropped_.text_bytes += std::ssize(chunk.ids().data());
  }
  return absl::OkStatus();
}

absl::Status InputGraph::AddEdges(const v1::EdgeChunk& chunk) {
  if (chunk.remove()) return BadInput(chunk.origin().file(), ": 'remove' is for an append");
  CLEAVE_RETURN_IF_ERROR(CheckBudget());
  if (!std::exchange(edges_began_, true)) {
    for (InputVertices& vertices : vertex_types_) vertices.ids.IndexDensely();
  }
  const v1::RowOrigin& origin = chunk.origin();
  const int64_t rows = chunk.rows();
  CLEAVE_ASSIGN_OR_RETURN(const EdgeColumns columns, EdgeColumns::Check(chunk));

  const int32_t from = EndpointTypeCode(chunk, chunk.from());
  const int32_t to = EndpointTypeCode(chunk, chunk.to());
  if (vertex_types_.size() > 1) CLEAVE_RETURN_IF_ERROR(unnamed_endpoint_);
  const Endpoint sources{"src", columns.sources, vertex_types_[from]};
  const Endpoint destinations{"dst", columns.destinations, vertex_types_[to]};
  CLEAVE_RETURN_IF_ERROR(sources.vertices.CheckRoom(origin, 2 * rows));
  CLEAVE_RETURN_IF_ERROR(destinations.vertices.CheckRoom(origin, 2 * rows));

  // Each step stops at the first bad row so far, so that the error is the earliest.
  const int64_t good_sources = sources.Encode(rows, batch_.sources);
  const int64_t good_ends = destinations.Encode(good_sources, batch_.destinations);
  CLEAVE_RETURN_IF_ERROR(AddAttributes(chunk, columns.types, good_ends, from, to));
  if (good_ends < good_sources) return destinations.Refuse(origin, good_ends);
  if (good_sources < rows) return sources.Refuse(origin, good_sources);
  if (from == to && !chunk.undirected()) MeasureAsymmetry(batch_, edge_types_);
  batch_.AppendTo(edge_batches_);
  return absl::OkStatus();
}

absl::Status InputGraph::AddAttributes(const v1::EdgeChunk& chunk, const ColumnView& types,
                                       int64_t rows, int32_t from, int32_t to) {
  const v1::RowOrigin& origin = chunk.origin();
  batch_.header = {.undirected = chunk.undirected() ? 1 : 0};
  batch_.types.resize(types.present() ? rows : 0);
  batch_.weights.resize(chunk.weights().empty() ? 0 : rows);
  batch_.splits.resize(chunk.splits().empty() ? 0 : rows);
  batch_.times.clear();
  CLEAVE_RETURN_IF_ERROR(AppendBytes(chunk.times(), batch_.times));
  if (!types.present()) {
    batch_.header.type = DeclareEdgeType(TypeName(chunk.type()), from, to, chunk.undirected());
    Count(chunk, rows, edge_types_[batch_.header.type]);
    if (batch_.weights.empty() && batch_.splits.empty()) return absl::OkStatus();
  }
  for (int64_t row = 0; row < rows; ++row) {
    if (types.present()) {
      if (!types.Has(row)) return BadCell(origin, row, "type", "the type is missing");
      batch_.types[row] = DeclareEdgeType(types.At(row), from, to, chunk.undirected());
      Count(chunk, 1, edge_types_[batch_.types[row]]);
    }
    if (!batch_.weights.empty()) {
      CLEAVE_ASSIGN_OR_RETURN(batch_.weights[row], WeightAt(chunk, row));
    }
    if (!batch_.splits.empty()) {
      CLEAVE_ASSIGN_OR_RETURN(batch_.splits[row], SplitAt(origin, chunk.splits(), row));
    }
  }
  return absl::OkStatus();
}

absl::Status InputGraph::CheckBudget() const {
  ImportSize size = dropped_;
  for (const InputVertices& vertices : vertex_types_) {
    size.vertices += vertices.ids.size();
    size.text_bytes += vertices.ids.text_bytes();
    size.feature_bytes += vertices.features.size();
  }
  return budget_.Check(size);
}

absl::Status InputGraph::Finish() {
  feature_buffer_.clear();
  feature_buffer_.shrink_to_fit();
  batch_ = {};
  CLEAVE_RETURN_IF_ERROR(CheckBudget());
  for (const InputVertices& vertices : vertex_types_) {
    if (vertices.ids.size() > 0) return absl::OkStatus();
  }
  const std::string file = vertex_types_.empty() ? "" : vertex_types_.front().file;
  return BadInput(file, file.empty() ? "" : ": ", "dataset has no vertices");
}

int32_t InputGraph::VertexTypeCode(const std::string& name) {
  const uint32_t code = vertex_type_names_.Add(TypeName(name));
  if (code == vertex_types_.size()) vertex_types_.emplace_back(name, precision_, disk_);
  return code;
}

int32_t InputGraph::EndpointTypeCode(const v1::EdgeChunk& chunk, const std::string& name) {
  if (!name.empty()) return VertexTypeCode(name);
  if (unnamed_endpoint_.ok()) {
    unnamed_endpoint_ = BadInput(chunk.origin().file(),
                                 ": the graph has several vertex types, so these edges need both "
                                 "`from` and `to`");
  }
  return vertex_types_.empty() ? VertexTypeCode(chunk.to()) : 0;
}

int32_t InputGraph::EdgeTypeCode(const Value& name, int32_t from, int32_t to) {
  const uint32_t name_code = edge_type_names_.Add(name);
  const auto [entry, added] =
      edge_type_codes_.try_emplace({name_code, from, to}, edge_types_.size());
  if (added) {
    InputEdgeType& edges = edge_types_.emplace_back();
    edges.name = name.ToString();
    edges.name_code = name_code;
    edges.from = from;
    edges.to = to;
  }
  return entry->second;
}

int32_t InputGraph::DeclareEdgeType(const Value& name, int32_t from, int32_t to, bool undirected) {
  const int32_t code = EdgeTypeCode(name, from, to);
  InputEdgeType& edges = edge_types_[code];
  if (undirected && edges.reverse_type < 0) {
    const std::string reverse_name = edges.name.empty() ? "" : "rev_" + edges.name;
    edges.reverse_type = EdgeTypeCode(TypeName(reverse_name), to, from);
  }
  return code;
}

}  // namespace cleave::store
