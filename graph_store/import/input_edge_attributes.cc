#include "graph_store/import/input_edge_attributes.h"

#include <algorithm>
#include <utility>

#include "graph_store/import/edge_packer.h"
#include "graph_store/names.h"

namespace cleave::store {
namespace {

std::string KindAndWidth(const v1::Column& column) {
  if (!column.text_model().empty()) return "text embedded by " + column.text_model();
  if (column.kind() != v1::Column::KIND_VECTOR) return KindName(column.kind());
  return absl::StrCat("vector of ", column.width());
}

// Packs the attributes of one batch, which start at `offset` in `chunks`, and advances that.
absl::Status PackBatch(const EdgeBatch& batch, const std::vector<EdgeTypeNumbers>& types,
                       const Spool& chunks, int64_t& offset, EdgePacker& packer, Spool& records) {
  uint64_t size = 0;
  chunks.Read(offset, &size, sizeof(size));
  v1::VertexChunk attributes;
  {
    std::string bytes(size, '\0');
    chunks.Read(offset + sizeof(size), bytes.data(), std::ssize(bytes));
    if (!attributes.ParseFromString(bytes)) return absl::DataLossError("a scratch file is damaged");
  }
  offset += sizeof(size) + size;
  if (batch.sources.empty()) return absl::OkStatus();
  const int64_t rows = attributes.rows();
  CLEAVE_RETURN_IF_ERROR(packer.Start(std::move(attributes), rows));
  const std::vector<uint8_t>& splits = batch[kSplitColumn];
  for (size_t i = 0; i < batch.sources.size(); ++i) {
    CLEAVE_ASSIGN_OR_RETURN(
        const EdgeAttributes record,
        packer.Pack(batch.rows.empty() ? i : batch.rows[i], types[batch.TypeAt(i)].type,
                    splits.empty() ? kNoSplit : splits[i]));
    records.Add(record);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status InputEdgeAttributes::Add(const v1::EdgeChunk& chunk, const EdgeBatch& batch) {
  const v1::VertexChunk attributes = AttributesOf(chunk);
  // A file without rows may know neither its columns' kinds nor the width of its lists.
  if (chunk.has_attributes() && chunk.rows() > 0) {
    CLEAVE_ASSIGN_OR_RETURN(const auto view, EdgeAttributesView::Check(attributes, chunk.rows()));
    CLEAVE_RETURN_IF_ERROR(AddFeatures(attributes, view.features, batch));
    AddLabelsAndIds(attributes, batch);
  }
  const std::string bytes = attributes.SerializeAsString();
  chunks_.Add<uint64_t>(bytes.size());
  chunks_.Append(bytes);
  return absl::OkStatus();
}

absl::Status InputEdgeAttributes::AddFeatures(const v1::VertexChunk& attributes,
                                              const ChunkFeatures& given, const EdgeBatch& batch) {
  const v1::RowOrigin& origin = attributes.origin();
  Names names;
  std::vector<ColumnTally*> tallies;
  std::set<const FeatureColumn*> seen;
  for (const v1::Column& column : given.columns()) {
    auto entry = features_.find(column.name());
    if (entry == features_.end()) {
      entry = features_.insert({column.name(), {column, origin.file(), ColumnTally(column)}}).first;
    }
    FeatureColumn& known = entry->second;
    if (!seen.insert(&known).second) {
      return BadCell(origin, 0, column.name(), "two columns have this name");
    }
    if (column.kind() != known.column.kind() || column.width() != known.column.width() ||
        column.text_model() != known.column.text_model()) {
      return BadCell(
          origin, 0, column.name(),
          absl::StrCat("it is a ", KindAndWidth(column), " here, but a ",
                       KindAndWidth(known.column), " in ", known.file,
                       "; edge files share their columns by name, so rename one, or give both one "
                       "kind with kinds: {NAME: KIND} in dataset.yaml"));
    }
    if (column.stated()) known.column.set_stated(true);
    names.push_back(column.name());
    tallies.push_back(&known.tally);
  }
  headers_.insert(std::move(names));
  TallyColumns(attributes, given, batch.rows,
               [&](size_t column) -> ColumnTally& { return *tallies[column]; });
  return absl::OkStatus();
}

void InputEdgeAttributes::AddLabelsAndIds(const v1::VertexChunk& attributes,
                                          const EdgeBatch& batch) {
  const bool ids = attributes.ids().kind() != v1::ValueColumn::KIND_UNSPECIFIED;
  const bool values = !attributes.value_names().empty();
  if (!ids && !values && attributes.labels().kind() == v1::ValueColumn::KIND_UNSPECIFIED) return;
  for (size_t i = 0; i < batch.sources.size(); ++i) {
    if (i > 0 && batch.TypeAt(i) == batch.TypeAt(i - 1)) continue;
    TypeColumns& type = types_[batch.TypeAt(i)];
    type.ids = type.ids || ids;
    if (values && !type.value_name) type.value_name = attributes.value_names(0);
  }
}

absl::Status InputEdgeAttributes::DescribeFeatures(v1::VertexType& features) const {
  // The columns are in the order of the file that has most, whichever file came first.
  std::vector<Names> headers(headers_.begin(), headers_.end());
  std::ranges::stable_sort(headers, std::greater(), [](const Names& own) { return own.size(); });
  std::set<std::string_view> listed;
  for (const Names& names : headers) {
    for (const std::string& name : names) {
      if (!listed.insert(name).second) continue;
      const FeatureColumn& known = features_.at(name);
      v1::Column& column = *features.add_columns() = known.column;
      if (!column.stated()) known.tally.Settle(column);
      if (IsNumeric(column)) features.add_feature_columns(name);
      features.set_feature_width(features.feature_width() + column.width());
    }
  }
  if (features.feature_width() <= kMaxFeatureWidth) return absl::OkStatus();
  return BadInput("the edge files together have ", features.feature_width(),
                  " features; the limit is ", kMaxFeatureWidth);
}

void InputEdgeAttributes::DescribeLabelsAndIds(const std::vector<EdgeTypeNumbers>& numbers,
                                               v1::Dataset& dataset) const {
  for (const auto& [code, columns] : types_) {
    v1::EdgeType& type = *dataset.mutable_edge_types(numbers[code].type);
    v1::VertexType& rows = *type.mutable_rows();
    type.set_has_ids(columns.ids);
    if (!columns.value_name) continue;
    rows.add_value_names(*columns.value_name);
    rows.set_binary_values(true);
  }
}

absl::Status InputEdgeAttributes::Pack(UnsortedEdges& edges, v1::Dataset& dataset) && {
  const Spool chunks = std::move(chunks_);
  if (!features_.empty())
    CLEAVE_RETURN_IF_ERROR(DescribeFeatures(*dataset.mutable_edge_features()));
  DescribeLabelsAndIds(edges.types, dataset);
  if (!HasEdgeAttributes(dataset)) return absl::OkStatus();
  PackedAttributes& packed = edges.attributes.emplace(disk_);
  EdgePacker packer(dataset, packed.rows);
  EdgeBatch batch;
  for (int64_t next_batch = 0, next_chunk = 0; next_batch < edges.batches.size();) {
    next_batch = batch.ReadFrom(edges.batches, next_batch);
    CLEAVE_RETURN_IF_ERROR(
        PackBatch(batch, edges.types, chunks, next_chunk, packer, packed.records));
  }
  CLEAVE_ASSIGN_OR_RETURN(packed.classes, packer.Finish());
  return absl::OkStatus();
}

}  // namespace cleave::store
