#include "graph_store/id_reader.h"

#include <array>

#include "absl/strings/numbers.h"
#include "graph_store/array_writer.h"
#include "graph_store/id_pages.h"

namespace cleave::store {

absl::StatusOr<IdReader> IdReader::Open(const Snapshot& snapshot, const StoredDataset& dataset,
                                        int32_t type) {
  CLEAVE_RETURN_IF_ERROR(CheckVertexType(dataset.description, type));
  IdReader reader(type, dataset.description.vertex_types(type).text_ids());
  for (int64_t begin = 0; const StoredDataset::Layer& layer : dataset.layers) {
    const int64_t object = layer.object;
    const std::vector<int64_t>& counts = layer.counts;
    if (counts[type] == begin) continue;
    reader.layers_.push_back({object, begin, counts[type],
                              snapshot.Open(object, {Array::kIds, type}),
                              snapshot.Open(object, {Array::kIdOffsets, type})});
    begin = counts[type];
    CLEAVE_ASSIGN_OR_RETURN(const auto merged,
                            snapshot.Open(object, {Array::kIdRuns, type}).ReadAll<int64_t>());
    reader.run_ends_.insert(reader.run_ends_.end(), merged.begin(), merged.end());
    if (merged.empty()) reader.run_ends_.push_back(begin);
  }
  CLEAVE_ASSIGN_OR_RETURN(
      reader.removed_, snapshot.Open(dataset.object, {Array::kRemoved, type}).ReadAll<int64_t>());
  return reader;
}

absl::Status IdReader::Read(Added& layer, Array array, int64_t offset, int64_t size,
                            std::string& out) {
  ArrayReader& reader = array == Array::kIds ? layer.ids : layer.offsets;
  return pages_ == nullptr ? reader.Read(offset, size, out)
                           : pages_->Read(layer.object, {array, type_}, reader, offset, size, out);
}

absl::Status IdReader::AppendId(int64_t vertex, v1::ValueColumn& column) {
  Added& layer = *std::ranges::upper_bound(layers_, vertex, {}, &Added::end);
  const int64_t place = vertex - layer.begin;
  column.set_kind(text_ ? v1::ValueColumn::KIND_TEXT : v1::ValueColumn::KIND_INTEGER);
  std::string& data = *column.mutable_data();
  if (!text_) return Read(layer, Array::kIds, place * sizeof(int64_t), sizeof(int64_t), data);
  bounds_.clear();
  CLEAVE_RETURN_IF_ERROR(
      Read(layer, Array::kIdOffsets, place * sizeof(int64_t), 2 * sizeof(int64_t), bounds_));
  const auto begin = ValueAt<int64_t>(bounds_, 0);
  CLEAVE_RETURN_IF_ERROR(
      Read(layer, Array::kIds, begin, ValueAt<int64_t>(bounds_, 1) - begin, data));
  column.mutable_ends()->append(AsBytes(std::array{static_cast<uint32_t>(data.size())}));
  return absl::OkStatus();
}

absl::StatusOr<int64_t> IdReader::Find(const std::string& id) {
  int64_t number = 0;
  if (!text_ && (!absl::SimpleAtoi(id, &number) || absl::StrCat(number) != id)) return -1;
  v1::ValueColumn probe;
  // An id that was removed may have come back in a later run.
  for (size_t run = run_ends_.size(); run-- > 0;) {
    for (int64_t low = run == 0 ? 0 : run_ends_[run - 1], high = run_ends_[run]; low < high;) {
      const int64_t middle = low + (high - low) / 2;
      probe.Clear();
      CLEAVE_RETURN_IF_ERROR(AppendId(middle, probe));
      const auto order = text_ ? probe.data() <=> id : ValueAt<int64_t>(probe.data(), 0) <=> number;
      if (order == 0) return IsRemoved(middle) ? -1 : middle;
      (order < 0 ? low : high) = order < 0 ? middle + 1 : middle;
    }
  }
  return -1;
}

absl::Status IdReader::CopyTo(Draft& draft, int64_t first) {
  ArrayWriter offsets(draft, {Array::kIdOffsets, type_});
  int64_t bytes = 0;
  if (text_) offsets.Add(bytes);
  for (Added& layer : layers_) {
    if (layer.begin < first) continue;
    for (int64_t place = 1; text_ && place <= layer.end - layer.begin; ++place) {
      CLEAVE_ASSIGN_OR_RETURN(const int64_t end, layer.offsets.At<int64_t>(place));
      offsets.Add(bytes + end);
    }
    CLEAVE_RETURN_IF_ERROR(layer.ids.ForEachBlock([&](std::string_view block) {
      bytes += std::ssize(block);
      return draft.Append({Array::kIds, type_}, block);
    }));
  }
  CLEAVE_RETURN_IF_ERROR(offsets.Finish());
  const std::span ends(std::ranges::upper_bound(run_ends_, first), run_ends_.end());
  if (ends.size() > 1) CLEAVE_RETURN_IF_ERROR(draft.Append({Array::kIdRuns, type_}, AsBytes(ends)));
  return draft.Append({Array::kRemoved, type_}, AsBytes(removed_));
}

}  // namespace cleave::store
