#include "graph_store/import/input_graph.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "common/graph/keyed_random.h"
#include "graph_store/names.h"

namespace cleave::store {
namespace {

Value TypeName(const std::string& name) { return Value::FromText(name, /*typed=*/false); }

constexpr uint32_t kNoCode = ValueDictionary::kNoCode;

// One end of a chunk's edges.
struct Endpoint {
  // Gives kNoCode to a row without an id, and to an unlisted vertex that is not to be added.
  void Encode(const v1::EdgeChunk& chunk) const {
    const int64_t rows = chunk.rows();
    codes.resize(rows);
    const bool adds = !vertices.declared || chunk.unknown() == v1::EdgeChunk::UNKNOWN_ADD;
    const uint32_t listed = vertices.labels.size();
    const std::string_view integers = ids.Integers();
    bool any_added = false;
    for (int64_t row = 0; row < rows; ++row) {
      uint32_t code = kNoCode;
      if (!integers.empty()) {
        const auto id = ValueAt<int64_t>(integers, row);
        code = adds ? vertices.ids.Add(id) : vertices.ids.Find(id);
      } else if (ids.Has(row)) {
        const Value id = ids.At(row);
        if (!adds) code = vertices.ids.Find(id);
        // Adding a listed id that is typed as text makes all ids text.
        if (adds || (code != kNoCode && id.makes_column_text && !vertices.ids.is_text())) {
          code = vertices.ids.Add(id);
        }
      }
      // A vertex that only another edge file has added still counts as unlisted, so that the order
      // of files does not matter.
      codes[row] = adds || code < listed ? code : kNoCode;
      any_added |= adds && code >= listed;
    }
    if (!any_added) return;
    vertices.NoteIdType(given);
    vertices.id_spellings.Add(chunk.origin(), column, ids, rows);
  }

  // Refuses a row without a code, unless its vertex is merely not listed.
  absl::Status CheckId(const v1::RowOrigin& origin, int64_t row) const {
    if (codes[row] != kNoCode) return absl::OkStatus();
    if (!ids.Has(row)) return BadCell(origin, row, column, "the id is missing");
    return PointZeroWatch::CheckAbsent(origin, column, ids, row, vertices.ids);
  }

  absl::Status Unlisted(const v1::RowOrigin& origin, int64_t row) const {
    const std::string type = vertices.name.empty() ? "" : " of type " + Quoted(vertices.name);
    return BadCell(origin, row, column,
                   absl::StrCat("unknown vertex ", Quoted(ids.At(row).ToString()), type,
                                ": no vertex file has this id"));
  }

  std::string_view column;
  const v1::ValueColumn& given;
  ColumnView ids;
  InputVertices& vertices;
  std::vector<uint32_t>& codes;
};

// The rows of a chunk that have an end without a code.
struct LooseEnds {
  static LooseEnds Find(const v1::EdgeChunk& chunk, const Endpoint& sources,
                        const Endpoint& destinations) {
    LooseEnds loose = {.good_rows = chunk.rows()};
    for (int64_t row = 0; row < chunk.rows(); ++row) {
      if (sources.codes[row] != kNoCode && destinations.codes[row] != kNoCode) continue;
      loose.error = sources.CheckId(chunk.origin(), row);
      loose.error.Update(destinations.CheckId(chunk.origin(), row));
      if (!loose.error.ok()) {
        loose.good_rows = std::min(loose.good_rows, row);
        break;
      }
      if (loose.unlisted++ > 0 || chunk.unknown() == v1::EdgeChunk::UNKNOWN_DROP) continue;
      const Endpoint& end = sources.codes[row] == kNoCode ? sources : destinations;
      loose.first_refused = end.Unlisted(chunk.origin(), row);
      loose.good_rows = row;
    }
    return loose;
  }

  int64_t good_rows;                // Before the first that is refused.
  int64_t unlisted = 0;             // Rows, before any `error`.
  absl::Status first_refused = {};  // Of those, unless they are to be dropped.
  absl::Status error = {};
};

void MeasureAsymmetry(const EdgeBatch& batch, std::deque<InputEdgeType>& types) {
  const bool one_type = batch[kTypeColumn].empty() && !batch.sources.empty();
  InputEdgeType* const only = one_type ? &types[batch.header.type] : nullptr;
  const std::vector<uint8_t>& splits = batch[kSplitColumn];
  for (size_t row = 0; row < batch.sources.size(); ++row) {
    const uint64_t source = batch.sources[row];
    const uint64_t destination = batch.destinations[row];
    const uint64_t pair = std::min(source, destination) << 32 | std::max(source, destination);
    const int64_t sign = (source < destination ? 1 : 0) - (source > destination ? 1 : 0);
    const uint64_t term = sign * KeyedRandom().With(pair).key();
    InputEdgeType& type = only != nullptr ? *only : types[batch.TypeAt(row)];
    type.asymmetry += term;
    if (splits.empty() || splits[row] < kVal) type.asymmetry_of_messages += term;
  }
}

void CountRows(const v1::EdgeChunk& chunk, int64_t rows, InputEdgeType& type) {
  if (rows == 0) return;
  type.rows += rows;
  type.undirected_rows += chunk.undirected() ? rows : 0;
  type.columns |= ColumnsGivenBy(chunk);
}

}  // namespace

absl::Status InputGraph::AddVertices(const v1::VertexChunk& chunk) {
  if (chunk.remove()) return BadInput(chunk.origin().file(), ": 'remove' is for an append");
  if (chunk.targets()) return tables_.AddTargets(chunk);
  if (edges_began_) {
    return BadInput(chunk.origin().file(), ": vertex chunks must come before edge chunks");
  }
  if (CheckBudget().ok()) {
    return tables_.AddVertices(chunk, vertex_types_[VertexTypeCode(chunk.type())], feature_buffer_);
  }
  CLEAVE_RETURN_IF_ERROR(CheckRows(chunk.origin(), chunk.rows()));
  if (chunk.only_labels()) return absl::OkStatus();
  dropped_.vertices += chunk.rows();
  if (TimeColumn(chunk.columns()) != nullptr ||
      std::ranges::any_of(chunk.references(), &v1::Reference::gives_time)) {
    dropped_.time_bytes += chunk.rows() * sizeof(int64_t);
  }
  dropped_.further_split_bytes += chunk.rows() * chunk.more_splits_size();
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
  CLEAVE_ASSIGN_OR_RETURN(const EdgeChunkView columns, EdgeChunkView::Check(chunk));

  const int32_t from = EndpointTypeCode(chunk, chunk.from());
  const int32_t to = EndpointTypeCode(chunk, chunk.to());
  if (vertex_types_.size() > 1) CLEAVE_RETURN_IF_ERROR(unnamed_endpoint_);
  const Endpoint sources{"src", chunk.sources(), columns.sources, vertex_types_[from],
                         batch_.sources};
  const Endpoint destinations{"dst", chunk.destinations(), columns.destinations, vertex_types_[to],
                              batch_.destinations};
  CLEAVE_RETURN_IF_ERROR(sources.vertices.CheckCodesFit(origin, 2 * rows));
  CLEAVE_RETURN_IF_ERROR(destinations.vertices.CheckCodesFit(origin, 2 * rows));

  sources.Encode(chunk);
  destinations.Encode(chunk);
  const LooseEnds loose = LooseEnds::Find(chunk, sources, destinations);
  // Only the rows before a bad one are looked at further, so that the error is the earliest.
  if (first_unlisted_.ok()) {
    CLEAVE_RETURN_IF_ERROR(AddColumns(chunk, columns.types, loose.good_rows, from, to));
  }
  first_unlisted_.Update(loose.first_refused);
  if (!loose.error.ok()) return first_unlisted_.ok() ? loose.error : first_unlisted_;
  if (!loose.first_refused.ok()) unlisted_edges_ += loose.unlisted;
  if (!first_unlisted_.ok()) return absl::OkStatus();
  batch_.rows.resize(chunk.has_attributes() ? rows : 0);
  std::iota(batch_.rows.begin(), batch_.rows.end(), 0);
  if (loose.unlisted > 0) DropUnlisted();
  if (from == to && !chunk.undirected()) MeasureAsymmetry(batch_, edge_types_);
  batch_.AppendTo(edge_batches_);
  return edge_attributes_.Add(chunk, batch_);
}

absl::Status InputGraph::AddColumns(const v1::EdgeChunk& chunk, const ColumnView& types,
                                    int64_t rows, int32_t from, int32_t to) {
  const v1::RowOrigin& origin = chunk.origin();
  batch_.header = {.undirected = chunk.undirected() ? 1 : 0};
  absl::Status copied;
  ForEachColumn(kValueColumns, [&](const auto& column) {
    batch_[column].clear();
    copied.Update(AppendBytes((chunk.*column.chunk_bytes)(), batch_[column]));
  });
  CLEAVE_RETURN_IF_ERROR(copied);

  // Types, weights and splits are checked row by row, so that the error is the earliest.
  std::vector<int32_t>& type_codes = batch_[kTypeColumn];
  std::vector<float>& weights = batch_[kWeightColumn];
  std::vector<uint8_t>& splits = batch_[kSplitColumn];
  type_codes.resize(types.present() ? rows : 0);
  splits.resize(chunk.splits().empty() ? 0 : rows);
  if (!types.present()) {
    batch_.header.type = DeclareEdgeType(TypeName(chunk.type()), from, to, chunk.undirected());
    CountRows(chunk, rows, edge_types_[batch_.header.type]);
    if (weights.empty() && splits.empty()) return absl::OkStatus();
  }
  for (int64_t row = 0; row < rows; ++row) {
    if (types.present()) {
      if (!types.Has(row)) return BadCell(origin, row, "type", "the type is missing");
      type_codes[row] = DeclareEdgeType(types.At(row), from, to, chunk.undirected());
      CountRows(chunk, 1, edge_types_[type_codes[row]]);
    }
    if (!weights.empty()) {
      CLEAVE_ASSIGN_OR_RETURN(weights[row], WeightAt(chunk, row));
    }
    if (!splits.empty()) {
      CLEAVE_ASSIGN_OR_RETURN(splits[row], SplitAt(origin, chunk.splits(), row));
    }
  }
  return absl::OkStatus();
}

absl::Status InputGraph::AddKeyEdges(const ForeignKey& key, int32_t from, int32_t to,
                                     const ForeignKey::Rows& rows) {
  const InputVertices& vertices = vertex_types_[from];
  const std::string name = KeyEdgeName(vertices.name, key.column());
  EdgeBatch batch;
  batch.header = {DeclareEdgeType(TypeName(name), from, to, /*undirected=*/true), 1};
  batch.sources = rows.sources;
  batch.destinations = rows.destinations;
  InputEdgeType& type = edge_types_[batch.header.type];
  type.key_column = edge_types_[type.reverse_type].key_column = key.column();
  type.rows += std::ssize(rows.sources);
  type.undirected_rows += std::ssize(rows.sources);
  type.dropped += rows.dangling;
  if (TimeColumn(vertices.described.columns()) != nullptr) {
    type.columns.set(kTimeColumn.kIndex);
    edge_types_[type.reverse_type].columns.set(kTimeColumn.kIndex);
    for (const uint32_t source : rows.sources) batch[kTimeColumn].push_back(vertices.times[source]);
  }
  batch.AppendTo(edge_batches_);
  v1::EdgeChunk without_attributes;
  without_attributes.mutable_origin()->set_file(key.file());
  without_attributes.set_rows(std::ssize(rows.sources));
  return edge_attributes_.Add(without_attributes, batch);
}

void InputGraph::DropUnlisted() {
  std::vector<size_t> kept;
  for (size_t row = 0; row < batch_.sources.size(); ++row) {
    if (batch_.sources[row] != kNoCode && batch_.destinations[row] != kNoCode) {
      kept.push_back(row);
      continue;
    }
    InputEdgeType& type = edge_types_[batch_.TypeAt(row)];
    ++type.dropped;
    --type.rows;
    type.undirected_rows -= batch_.header.undirected;
  }
  batch_.ForEachArray([&](auto& column) {
    if (column.empty()) return;
    for (size_t i = 0; i < kept.size(); ++i) column[i] = column[kept[i]];
    column.resize(kept.size());
  });
}

absl::Status InputGraph::CheckBudget() const {
  ImportSize size = dropped_;
  for (const InputVertices& vertices : vertex_types_) {
    size.vertices += vertices.ids.size();
    size.text_bytes += vertices.ids.text_bytes();
    size.feature_bytes += vertices.features.size();
    size.further_split_bytes += vertices.splits.further_bytes();
    size.time_bytes += std::ssize(AsBytes(vertices.times));
  }
  size.target_bytes = tables_.target_bytes();
  return budget_.Check(size);
}

absl::Status InputGraph::Finish() {
  feature_buffer_.clear();
  feature_buffer_.shrink_to_fit();
  batch_ = {};
  if (!first_unlisted_.ok()) {
    return BadInput(first_unlisted_.message(), ". In all, ", unlisted_edges_,
                    unlisted_edges_ == 1 ? " edge has" : " edges have",
                    " an unlisted vertex. In dataset.yaml, 'unknown: drop' leaves such edges out, "
                    "and 'unknown: add' adds their vertices");
  }
  CLEAVE_RETURN_IF_ERROR(CheckBudget());
  for (InputVertices& vertices : vertex_types_) CLEAVE_RETURN_IF_ERROR(vertices.Finish());
  if (std::ranges::any_of(vertex_types_, [](const auto& type) { return type.ids.size() > 0; })) {
    return tables_.Finish(vertex_types_, std::bind_front(&InputGraph::AddKeyEdges, this));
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
