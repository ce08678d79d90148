#include "graph_store/import/input_graph.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "graph_store/import/chunk_columns.h"
#include "graph_store/import/feature_rounding.h"
#include "graph_store/names.h"

namespace cleave::store {
namespace {

static_assert(kTrain == uint8_t{v1::SPLIT_TRAIN} && kVal == uint8_t{v1::SPLIT_VAL} &&
              kTest == uint8_t{v1::SPLIT_TEST});

Value TypeName(const std::string& name) { return Value::FromText(name, /*typed=*/false); }

absl::Status CheckOptionalArray(const v1::RowOrigin& origin, std::string_view column,
                                std::string_view bytes, int64_t rows, int64_t value_bytes) {
  return bytes.empty() ? absl::OkStatus() : CheckArray(origin, column, bytes, rows, value_bytes);
}

absl::Status CheckRoom(const InputVertices& vertices, const v1::RowOrigin& origin, int64_t more) {
  if (vertices.ids.size() + more <= ValueDictionary::kMaxSize) return absl::OkStatus();
  return BadInput(RowName(origin, 0), ": an import takes at most ", ValueDictionary::kMaxSize,
                  " vertices of a type");
}

absl::StatusOr<uint8_t> SplitAt(const v1::RowOrigin& origin, std::string_view splits, int64_t row) {
  const uint8_t split = splits.empty() ? kNoSplit : ValueAt<uint8_t>(splits, row);
  if (split <= kTest) return split;
  return BadCell(origin, row, "split", absl::StrCat(int{split}, " is not a Split"));
}

// Checks the chunk's features against itself and the type's earlier rows.
absl::Status CheckFeatureShape(const v1::VertexChunk& chunk, const InputVertices& vertices) {
  const v1::RowOrigin& origin = chunk.origin();
  const int64_t width = chunk.feature_width();
  if (width < 0 || width > kMaxFeatureWidth) {
    return BadCell(origin, 0, "features",
                   absl::StrCat("a row has ", width, " features; the limit is ", kMaxFeatureWidth));
  }
  CLEAVE_RETURN_IF_ERROR(
      CheckArray(origin, "features", chunk.features(), chunk.rows(), width * sizeof(float)));
  if (chunk.feature_columns_size() > 1 && chunk.feature_columns_size() != width) {
    return BadCell(origin, 0, "features",
                   absl::StrCat("malformed chunk: ", chunk.feature_columns_size(), " names for ",
                                width, " features"));
  }
  // A file without rows may not know the width of its lists.
  if (chunk.rows() == 0 || vertices.chunks.empty()) return absl::OkStatus();
  const std::string first = RowName(vertices.chunks.front().origin, 0);
  if (width != vertices.feature_width) {
    return BadCell(origin, 0, "features",
                   absl::StrCat("the row has ", width, " features, but ", first, " has ",
                                vertices.feature_width));
  }
  if (!std::ranges::equal(chunk.feature_columns(), vertices.feature_columns)) {
    return BadCell(
        origin, 0, "features",
        absl::StrCat("the features come from ",
                     Quoted(absl::StrJoin(chunk.feature_columns(), ", ")), ", but in ", first,
                     " from ", Quoted(absl::StrJoin(vertices.feature_columns, ", "))));
  }
  return absl::OkStatus();
}

std::string RowOf(const InputVertices& vertices, uint32_t code) {
  const auto& chunk =
      *--std::ranges::upper_bound(vertices.chunks, code, {}, &InputVertices::Chunk::first_code);
  return RowName(chunk.origin, code - chunk.first_code);
}

// One end of a chunk's edges.
struct Endpoint {
  absl::Status Refuse(const v1::RowOrigin& origin, int64_t row) const {
    if (!ids.Has(row)) return BadCell(origin, row, column, "the id is missing");
    const std::string type = vertices.name.empty() ? "" : " of type " + Quoted(vertices.name);
    return BadCell(origin, row, column,
                   absl::StrCat("unknown vertex ", Quoted(ids.At(row).ToString()), type,
                                ": no vertex file has this id"));
  }

  // The row's vertex, or -1 if it must be refused.
  int64_t Code(int64_t row) const {
    if (!ids.Has(row)) return -1;
    const uint32_t code = vertices.ids.Add(ids.At(row));
    return vertices.declared && code >= vertices.labels.size() ? -1 : int64_t{code};
  }

  std::string_view column;
  ColumnView ids;
  InputVertices& vertices;
};

// Sets an optional array's value for the list's last edge.
template <typename T>
void SetLast(const EdgeList& list, std::vector<T>& values, T value, T fallback) {
  values.resize(list.sources.size() - 1, fallback);
  values.push_back(value);
}

absl::Status AddAttributes(const v1::EdgeChunk& chunk, int64_t row, EdgeList& list) {
  if (!chunk.weights().empty()) {
    const auto weight = ValueAt<float>(chunk.weights(), row);
    if (!std::isfinite(weight)) {
      return BadCell(chunk.origin(), row, "weight",
                     absl::StrCat(weight, " is not a finite float32"));
    }
    // -0 and 0 sort as equals, so keeping both would let the order of rows show.
    SetLast(list, list.weights, weight == 0 ? 0.0F : weight, kDefaultWeight);
  }
  if (!chunk.times().empty()) {
    SetLast<int64_t>(list, list.times, ValueAt<int64_t>(chunk.times(), row), 0);
  }
  if (!chunk.splits().empty()) {
    CLEAVE_ASSIGN_OR_RETURN(const uint8_t split, SplitAt(chunk.origin(), chunk.splits(), row));
    SetLast(list, list.splits, split, kNoSplit);
  }
  if (chunk.undirected()) SetLast<uint8_t>(list, list.undirected, 1, 0);
  return absl::OkStatus();
}

}  // namespace

absl::Status InputGraph::AddVertices(const v1::VertexChunk& chunk) {
  const v1::RowOrigin& origin = chunk.origin();
  const int64_t rows = chunk.rows();
  if (edges_began_) return BadInput(origin.file(), ": vertex chunks must come before edge chunks");
  InputVertices& vertices = vertex_types_[VertexTypeCode(chunk.type())];
  CLEAVE_RETURN_IF_ERROR(CheckRows(origin, rows));
  CLEAVE_RETURN_IF_ERROR(CheckRoom(vertices, origin, rows));
  CLEAVE_ASSIGN_OR_RETURN(const auto ids, ColumnView::Check(origin, "id", chunk.ids(), rows));
  CLEAVE_ASSIGN_OR_RETURN(const auto labels,
                          ColumnView::Check(origin, "label", chunk.labels(), rows));
  CLEAVE_RETURN_IF_ERROR(CheckOptionalArray(origin, "split", chunk.splits(), rows, 1));
  CLEAVE_RETURN_IF_ERROR(CheckFeatureShape(chunk, vertices));

  vertices.declared = true;
  vertices.has_splits |= !chunk.splits().empty();
  if (vertices.chunks.empty()) {
    vertices.file = origin.file();
    vertices.feature_width = chunk.feature_width();
    vertices.feature_columns.assign(chunk.feature_columns().begin(), chunk.feature_columns().end());
  }
  if (rows == 0) return absl::OkStatus();

  vertices.chunks.push_back({vertices.ids.size(), origin, {}});
  for (int64_t row = 0; row < rows; ++row) {
    if (!ids.Has(row)) return BadCell(origin, row, "id", "the id is missing");
    const uint32_t code = vertices.ids.Add(ids.At(row));
    if (code < vertices.labels.size()) {
      return BadCell(origin, row, "id",
                     absl::StrCat("repeated id ", Quoted(ids.At(row).ToString()), ", first in ",
                                  RowOf(vertices, code)));
    }
    vertices.labels.push_back(
        labels.Has(row) ? static_cast<int32_t>(vertices.classes.Add(labels.At(row))) : -1);
    CLEAVE_ASSIGN_OR_RETURN(vertices.splits.emplace_back(), SplitAt(origin, chunk.splits(), row));
  }
  return RoundFeatures(chunk, precision_, vertices.chunks.back().features);
}

absl::Status InputGraph::AddEdges(const v1::EdgeChunk& chunk) {
  edges_began_ = true;
  const v1::RowOrigin& origin = chunk.origin();
  const int64_t rows = chunk.rows();
  CLEAVE_RETURN_IF_ERROR(CheckRows(origin, rows));
  CLEAVE_ASSIGN_OR_RETURN(const auto source_ids,
                          ColumnView::Check(origin, "src", chunk.sources(), rows));
  CLEAVE_ASSIGN_OR_RETURN(const auto destination_ids,
                          ColumnView::Check(origin, "dst", chunk.destinations(), rows));
  CLEAVE_ASSIGN_OR_RETURN(const auto types, ColumnView::Check(origin, "type", chunk.types(), rows));
  CLEAVE_RETURN_IF_ERROR(CheckOptionalArray(origin, "weight", chunk.weights(), rows, 4));
  CLEAVE_RETURN_IF_ERROR(CheckOptionalArray(origin, "time", chunk.times(), rows, 8));
  CLEAVE_RETURN_IF_ERROR(CheckOptionalArray(origin, "split", chunk.splits(), rows, 1));

  const int32_t from = EndpointTypeCode(chunk, chunk.from());
  const int32_t to = EndpointTypeCode(chunk, chunk.to());
  if (vertex_types_.size() > 1) CLEAVE_RETURN_IF_ERROR(unnamed_endpoint_);
  const Endpoint sources{"src", source_ids, vertex_types_[from]};
  const Endpoint destinations{"dst", destination_ids, vertex_types_[to]};
  CLEAVE_RETURN_IF_ERROR(CheckRoom(sources.vertices, origin, 2 * rows));
  CLEAVE_RETURN_IF_ERROR(CheckRoom(destinations.vertices, origin, 2 * rows));

  const auto list_of = [&](const Value& name) {
    return &edge_types_[DeclareEdgeType(name, from, to, chunk.undirected())].list;
  };
  EdgeList* const chunk_list = types.present() ? nullptr : list_of(TypeName(chunk.type()));
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t source = sources.Code(row);
    if (source < 0) return sources.Refuse(origin, row);
    const int64_t destination = destinations.Code(row);
    if (destination < 0) return destinations.Refuse(origin, row);
    if (chunk_list == nullptr && !types.Has(row)) {
      return BadCell(origin, row, "type", "the type is missing");
    }
    EdgeList& list = chunk_list != nullptr ? *chunk_list : *list_of(types.At(row));
    list.sources.push_back(source);
    list.destinations.push_back(destination);
    CLEAVE_RETURN_IF_ERROR(AddAttributes(chunk, row, list));
  }
  return absl::OkStatus();
}

absl::Status InputGraph::CheckComplete() const {
  for (const InputVertices& vertices : vertex_types_) {
    if (vertices.ids.size() > 0) return absl::OkStatus();
  }
  const std::string file = vertex_types_.empty() ? "" : vertex_types_.front().file;
  return BadInput(file, file.empty() ? "" : ": ", "dataset has no vertices");
}

int32_t InputGraph::VertexTypeCode(const std::string& name) {
  const uint32_t code = vertex_type_names_.Add(TypeName(name));
  if (code == vertex_types_.size()) vertex_types_.emplace_back().name = name;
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
    InputEdges& edges = edge_types_.emplace_back();
    edges.name = name.ToString();
    edges.name_code = name_code;
    edges.list.from = from;
    edges.list.to = to;
  }
  return entry->second;
}

int32_t InputGraph::DeclareEdgeType(const Value& name, int32_t from, int32_t to, bool undirected) {
  const int32_t code = EdgeTypeCode(name, from, to);
  InputEdges& edges = edge_types_[code];
  if (undirected && edges.list.reverse_type < 0) {
    const std::string reverse_name = edges.name.empty() ? "" : "rev_" + edges.name;
    edges.list.reverse_type = EdgeTypeCode(TypeName(reverse_name), to, from);
  }
  return code;
}

}  // namespace cleave::store
