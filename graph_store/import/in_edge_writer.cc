#include "graph_store/import/in_edge_writer.h"

#include <algorithm>
#include <utility>

namespace cleave::store {

CscWriter::CscWriter(Draft& draft, int32_t vertex_type, bool held_out, ColumnSet columns)
    : columns_(columns),
      offsets_(draft, {held_out ? Array::kHeldOutOffsets : Array::kOffsets, vertex_type}),
      sources_(draft, {held_out ? Array::kHeldOutSources : Array::kSources, vertex_type},
               kChunkBytes) {
  std::vector<Array> arrays;
  ForEachColumn(kStoredColumns,
                [&](const auto& column) { arrays.push_back(column.ArrayIn(held_out)); });
  column_arrays_.reserve(arrays.size());
  for (const Array array : arrays) column_arrays_.emplace_back(draft, ArrayId{array, vertex_type});
  offsets_.Add<int64_t>(0);
}

void CscWriter::Add(const InEdge& edge) {
  AddSource(edge.source);
  ForEachColumn(kStoredColumns, [&](const auto& column) {
    if (columns_[column.kIndex]) column_arrays_[column.kIndex].Add(edge.*column.field);
  });
}

absl::Status CscWriter::Finish() {
  CLEAVE_RETURN_IF_ERROR(offsets_.Finish());
  CLEAVE_RETURN_IF_ERROR(sources_.Finish());
  for (ArrayWriter& array : column_arrays_) CLEAVE_RETURN_IF_ERROR(array.Finish());
  return absl::OkStatus();
}

InEdgeWriter::InEdgeWriter(const v1::Dataset& dataset, int32_t vertex_type, ColumnSet columns,
                           bool has_held_out, std::vector<EdgeCounts>& counts,
                           const ScratchDisk& disk, Draft& draft)
    : vertex_count_(dataset.vertex_types(vertex_type).count()),
      columns_(columns),
      counts_(counts),
      others_(disk),
      degrees_(draft, {Array::kDegrees, vertex_type}),
      messages_(draft, vertex_type, /*held_out=*/false, columns) {
  if (has_held_out) held_out_.emplace(draft, vertex_type, /*held_out=*/true, columns);
  int64_t most_sources = 0;
  for (const v1::EdgeType& type : dataset.edge_types()) {
    can_loop_.push_back(type.from() == type.to() ? 1 : 0);
    if (type.to() != vertex_type) continue;
    most_sources = std::max(most_sources, dataset.vertex_types(type.from()).count());
  }
  if (columns[kTimeColumn.kIndex]) last_runs_.resize(most_sources);
}

void InEdgeWriter::WriteAttributes(const Spool& rows, int32_t vertex_type, Draft& draft) {
  attribute_rows_ = &rows;
  attributes_.emplace_back(draft, vertex_type, /*held_out=*/false);
  if (held_out_) attributes_.emplace_back(draft, vertex_type, /*held_out=*/true);
}

template <typename Edge>
void InEdgeWriter::Add(std::span<const Edge> edges) {
  for (const Edge& edge : edges) {
    if (given_ + reverses_ > 0 && edge.Parallels(first_)) {
      others_.Add(edge);
    } else {
      EndParallelEdges<Edge>();
      static_cast<Edge&>(first_) = edge;
    }
    ++(edge.reverse ? reverses_ : given_);
  }
}

template <typename Edge>
void InEdgeWriter::EndParallelEdges() {
  const int64_t count = given_ + reverses_;
  int64_t missing = reverses_ - given_;
  int64_t unmatched = 0;  // Input edges with these column values, which sort before reverses.
  Edge edge = first_;
  for (int64_t i = 0; i < count; ++i) {
    if (i > 0) {
      const Edge previous = edge;
      others_.Read((i - 1) * sizeof(Edge), &edge, sizeof(Edge));
      if (!HaveEqualColumns(edge, previous)) unmatched = 0;
    }
    if (!edge.reverse) {
      ++unmatched;
      Write(edge);
    } else if (unmatched > 0) {
      --unmatched;
    } else if (missing-- > 0) {
      Write(edge);
    }
  }
  others_.Clear();
  given_ = reverses_ = 0;
}

template void InEdgeWriter::Add(std::span<const InEdge>);
template void InEdgeWriter::Add(std::span<const AttributedEdge>);

void InEdgeWriter::Write(const AttributedEdge& edge) {
  Write(static_cast<const InEdge&>(edge));
  attributes_[edge.IsHeldOut() ? 1 : 0].Add(edge, FetchRow(edge, *attribute_rows_, row_));
}

void InEdgeWriter::Write(const InEdge& edge) {
  EndVerticesBefore(edge.destination);
  const bool loop = edge.source == edge.destination && can_loop_[edge.type] != 0;
  EdgeCounts& counts = counts_[edge.type];
  ++counts.by_split[edge.split];
  counts.reverses_added += edge.reverse ? 1 : 0;
  counts.self_loops += loop ? 1 : 0;
  counts.negative_weights += edge.weight < 0 ? 1 : 0;
  counts.duplicates += RepeatsEndpoints(edge) ? 1 : 0;
  degree_ += loop || edge.IsHeldOut() ? 0 : 1;
  (edge.IsHeldOut() ? *held_out_ : messages_).Add(edge);
}

bool InEdgeWriter::RepeatsEndpoints(const InEdge& edge) {
  const InEdge last = std::exchange(last_written_, edge);
  if (!columns_[kTimeColumn.kIndex]) return edge.Parallels(last);
  if (edge.destination != last.destination || edge.type != last.type) ++run_;
  return std::exchange(last_runs_[edge.source], run_) == run_;
}

void InEdgeWriter::Add(std::span<const PlainInEdge> edges, int source_bits) {
  for (const PlainInEdge edge : edges) {
    const uint32_t source = edge.source(source_bits);
    const uint32_t destination = edge.destination(source_bits);
    if (source != first_.source || destination != first_.destination) {
      EndPlainParallelEdges();
      first_.source = source;
      first_.destination = destination;
    }
    const int64_t reverse = edge.reverse() ? 1 : 0;
    reverses_ += reverse;
    given_ += 1 - reverse;
  }
}

// Plain parallel edges are all alike, so counting them is enough.
inline void InEdgeWriter::EndPlainParallelEdges() {
  const int64_t kept = std::max(given_, reverses_);
  if (kept == 0) return;
  if (vertex_ < first_.destination) EndVerticesBefore(first_.destination);
  EdgeCounts& counts = counts_[0];
  counts.by_split[kNoSplit] += kept;
  counts.reverses_added += kept - given_;
  counts.duplicates += kept - 1;
  const bool loop = first_.source == first_.destination && can_loop_[0] != 0;
  (loop ? counts.self_loops : degree_) += kept;
  for (int64_t i = 0; i < kept; ++i) messages_.AddSource(first_.source);
  given_ = reverses_ = 0;
}

void InEdgeWriter::EndVerticesBefore(int64_t vertex) {
  for (; vertex_ < vertex; ++vertex_) {
    degrees_.Add(std::exchange(degree_, 0));
    messages_.EndVertex();
    if (held_out_) held_out_->EndVertex();
  }
}

absl::Status InEdgeWriter::Finish() {
  if (attribute_rows_ != nullptr) {
    EndParallelEdges<AttributedEdge>();
  } else if (columns_.any()) {
    EndParallelEdges<InEdge>();
  } else {
    EndPlainParallelEdges();
  }
  EndVerticesBefore(vertex_count_);
  CLEAVE_RETURN_IF_ERROR(degrees_.Finish());
  CLEAVE_RETURN_IF_ERROR(messages_.Finish());
  for (EdgeAttributeWriter& writer : attributes_) CLEAVE_RETURN_IF_ERROR(writer.Finish());
  return held_out_ ? held_out_->Finish() : absl::OkStatus();
}

}  // namespace cleave::store
