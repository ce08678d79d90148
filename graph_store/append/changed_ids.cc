#include "graph_store/append/changed_ids.h"

#include <numeric>

#include "graph_store/import/point_zero.h"
#include "graph_store/import/vertex_writer.h"
#include "graph_store/names.h"

namespace cleave::store {

absl::Status ChangedIds::Load(const Snapshot& snapshot, const StoredDataset& dataset,
                              int32_t type) {
  CLEAVE_ASSIGN_OR_RETURN(IdReader reader, IdReader::Open(snapshot, dataset, type));
  type_ = type;
  text_ = dataset.description.vertex_types(type).text_ids();
  id_type_ = dataset.description.vertex_types(type).id_type();
  old_count_ = dataset.description.vertex_types(type).count();
  removed_.resize(old_count_);
  for (const int64_t vertex : reader.removed()) removed_[vertex] = true;
  return text_ ? LoadTexts(reader) : LoadIntegers(reader);
}

absl::Status ChangedIds::LoadIntegers(IdReader& reader) {
  v1::ValueColumn column;
  for (int32_t vertex = 0; vertex < old_count_; ++vertex) {
    CLEAVE_RETURN_IF_ERROR(reader.AppendId(vertex, column));
  }
  const std::span ids = ValuesIn<int64_t>(column.data());
  if (ids.empty()) return absl::OkStatus();
  const auto [least, greatest] = std::ranges::minmax(ids);
  least_ = least;
  constexpr uint64_t kMostSlotsPerId = 4;  // Of the dense index.
  if (const uint64_t span = greatest - least_; span < kMostSlotsPerId * ids.size())
    dense_.assign(span + 1, kAbsent);
  for (int32_t vertex = 0; vertex < old_count_; ++vertex) {
    if (removed_[vertex]) continue;
    if (dense_.empty()) {
      ids_.Add(ids[vertex]);
      places_.push_back(vertex);
    } else {
      dense_[ids[vertex] - least_] = vertex;
    }
  }
  return absl::OkStatus();
}

absl::Status ChangedIds::LoadTexts(IdReader& reader) {
  v1::ValueColumn id;
  for (int32_t vertex = 0; vertex < old_count_; ++vertex) {
    if (removed_[vertex]) continue;
    id.Clear();
    CLEAVE_RETURN_IF_ERROR(reader.AppendId(vertex, id));
    ids_.Add(Value::FromText(id.data(), /*typed=*/true));
    places_.push_back(vertex);
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> ChangedIds::Find(const v1::RowOrigin& origin, std::string_view column,
                                         const ColumnView& ids, int64_t row, bool adds) {
  if (!ids.Has(row)) return BadCell(origin, row, column, "the id is missing");
  const Value id = ids.At(row);
  if (!text_ && !id.integer) {
    return BadCell(origin, row, column,
                   Quoted(id.text) + " is text, but the dataset's ids are integers");
  }
  if (const uint64_t offset = id.integer.value_or(0) - least_;
      offset < dense_.size() && dense_[offset] != kAbsent) {
    return dense_[offset];
  }
  if (ids_.size() == ValueDictionary::kMaxSize || count() == ValueDictionary::kMaxSize) {
    return BadCell(origin, row, column, "the type has as many vertices as it can");
  }
  if (text_ &&
      ids_.Find(Value::FromText(id.ToString(), /*typed=*/true)) == ValueDictionary::kNoCode) {
    CLEAVE_RETURN_IF_ERROR(PointZeroWatch::CheckAbsent(origin, column, ids, row, ids_));
  }
  const uint32_t code =
      text_ ? ids_.Add(Value::FromText(id.ToString(), /*typed=*/true)) : ids_.Add(*id.integer);
  if (code == places_.size()) places_.push_back(kAbsent);
  if (places_[code] == kAbsent && adds) {
    places_[code] = static_cast<int32_t>(count());
    added_.push_back(code);
  }
  return places_[code];
}

void ChangedIds::Number() {
  const auto precedes = [this](uint32_t one, uint32_t other) {
    return text_ ? ids_.Text(one) < ids_.Text(other) : ids_.Integer(one) < ids_.Integer(other);
  };
  std::ranges::sort(added_, precedes);
  ranks_.resize(added_.size());
  for (uint32_t rank = 0; const uint32_t code : added_) ranks_[places_[code] - old_count_] = rank++;
}

absl::Status ChangedIds::Write(v1::VertexType& description, Draft& draft) const {
  std::vector<int64_t> removed;
  for (int64_t vertex = 0; vertex < old_count_; ++vertex) {
    if (removed_[vertex]) removed.push_back(vertex);
  }
  description.set_count(count());
  if (!keeps_type_) description.clear_id_type();
  description.set_removed(std::ssize(removed));
  CLEAVE_RETURN_IF_ERROR(draft.Append({Array::kRemoved, type_}, AsBytes(removed)));
  return added_.empty() ? absl::OkStatus() : WriteIds(ids_, added_, type_, description, draft);
}

}  // namespace cleave::store
