#include "graph_store/edge_attributes.h"

#include <array>
#include <charconv>

namespace cleave::store {

void AppendEdgeId(std::string_view id, v1::ValueColumn& column) {
  std::string& data = *column.mutable_data();
  size_t rows = 0;
  if (column.kind() == v1::ValueColumn::KIND_INTEGER) {
    int64_t number = 0;
    std::from_chars(id.data(), id.data() + id.size(), number);
    rows = data.append(AsBytes(std::array{number})).size() / sizeof(number);
  } else {
    const auto end = static_cast<uint32_t>(data.append(id).size());
    rows = column.mutable_ends()->append(AsBytes(std::array{end})).size() / sizeof(end);
  }
  if (!id.empty() && column.missing().empty()) return;
  column.mutable_missing()->resize(rows, '\0');
  column.mutable_missing()->back() = id.empty() ? 1 : 0;
}

void CountGivenEdge(uint8_t split, bool labelled, int64_t sign, v1::EdgeType& type) {
  if (!type.has_rows()) return;
  v1::VertexType& rows = *type.mutable_rows();
  v1::SplitCounts& splits = *rows.mutable_splits();
  rows.set_count(rows.count() + sign);
  if (!labelled) return;
  rows.set_labelled(rows.labelled() + sign);
  if (split == kTrain) splits.set_train(splits.train() + sign);
  if (split == kVal) splits.set_val(splits.val() + sign);
  if (split == kTest) splits.set_test(splits.test() + sign);
}

ClassRenumbering ClassRenumbering::Between(const v1::Dataset& earlier, const v1::Dataset& later) {
  ClassRenumbering renumbering;
  for (int type = 0; type < earlier.edge_types_size(); ++type) {
    const auto& then = earlier.edge_types(type).rows().classes();
    const auto& now = later.edge_types(type).rows().classes();
    if (then.size() == now.size()) continue;
    renumbering.by_type.resize(earlier.edge_types_size());
    for (auto place = now.begin(); const std::string& name : then) {
      place = std::find(place, now.end(), name);
      renumbering.by_type[type].push_back(place - now.begin());
    }
  }
  return renumbering;
}

void EdgeAttributeWriter::Add(const AttributedEdge& edge, std::string_view row) {
  EdgeAttributes record = edge.attributes;
  record.row_offset = std::exchange(written_, written_ + std::ssize(row));
  record.row_bytes = row.size();
  record.added = edge.reverse ? 1 : 0;
  records_.Append(AsBytes(std::array{record})).IgnoreError();
  rows_.Append(row).IgnoreError();
}

absl::Status EdgeAttributeWriter::Finish() {
  CLEAVE_RETURN_IF_ERROR(records_.Finish());
  return rows_.Finish();
}

}  // namespace cleave::store
