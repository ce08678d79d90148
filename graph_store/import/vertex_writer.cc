#include "graph_store/import/vertex_writer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/crc/crc32c.h"
#include "common/graph/text_hash.h"
#include "graph_store/array_writer.h"
#include "graph_store/import/label_values.h"
#include "graph_store/tables/vertex_times.h"

namespace cleave::store {
namespace {

// Only where the files have labels and no split.
void GenerateSplits(InputVertices& input, v1::VertexType& description) {
  const int64_t labelled = CountLabelled(input.labels);
  if (input.splits.given() || labelled == 0) return;
  const std::optional by_time = SplitByTime::Draw(input.times, input.labels);
  DescribeDrawnSplit(by_time.has_value(), description);
  for (uint32_t code = 0; code < input.labels.size(); ++code) {
    if (input.labels[code] < 0) continue;
    const SplitsOfId by_id = SplitsForId(input.ids.ToString(code));
    input.splits.first(code) = by_time ? by_time->Of(input.times[code], by_id.of_held_out)
                               : labelled < kFewestToSplit ? kTrain
                                                           : by_id.of_all;
  }
}

absl::Status WriteLabels(InputVertices& input, const std::vector<uint32_t>& order, int32_t type,
                         v1::VertexType& description, Draft& draft) {
  for (const std::string& name : input.value_names) description.add_value_names(name);
  description.set_binary_values(!input.value_names.empty() && input.binary_values);
  const std::vector<uint32_t> class_ranks = DescribeClasses(input.classes, description);
  ArrayWriter labels(draft, {Array::kLabels, type});
  for (const uint32_t code : order) {
    const int32_t label = input.declared ? input.labels[code] : -1;
    labels.Add(label < 0 || class_ranks.empty() ? label : static_cast<int32_t>(class_ranks[label]));
  }
  CLEAVE_RETURN_IF_ERROR(labels.Finish());
  return input.splits.Write(order, input.labels, type, description, draft);
}

}  // namespace

SplitsOfId SplitsForId(std::string_view id) {
  const int64_t tenth =
      KeyedRandom(0, Purpose::kSplit).Below(10, static_cast<int64_t>(HashText(id)));
  const uint8_t held_out = tenth % 2 == 0 ? kVal : kTest;
  return {tenth < 2 ? held_out : uint8_t{kTrain}, held_out};
}

absl::Status WriteIds(const ValueDictionary& ids, const std::vector<uint32_t>& order, int32_t type,
                      v1::VertexType& description, Draft& draft) {
  ArrayWriter values(draft, {Array::kIds, type});
  ArrayWriter offsets(draft, {Array::kIdOffsets, type});
  absl::crc32c_t checksum = absl::ComputeCrc32c(
      description.id_digests().empty() ? "" : *description.id_digests().rbegin());
  int64_t end = 0;
  if (ids.is_text()) offsets.Add(end);
  for (const uint32_t code : order) {
    if (ids.is_text()) {
      CLEAVE_RETURN_IF_ERROR(values.Append(ids.Text(code)));
      checksum = absl::ExtendCrc32c(checksum, ids.Text(code));
      end += std::ssize(ids.Text(code));
    }
    const int64_t number = ids.is_text() ? end : ids.Integer(code);
    (ids.is_text() ? offsets : values).Add(number);
    checksum = absl::ExtendCrc32c(checksum, AsBytes(std::array{number}));
  }
  description.add_id_digests(
      absl::StrCat(description.count(), ":", absl::Hex(static_cast<uint32_t>(checksum))));
  CLEAVE_RETURN_IF_ERROR(values.Finish());
  return offsets.Finish();
}

absl::Status WriteTimes(const std::vector<int64_t>& times, const std::vector<uint32_t>& order,
                        int32_t type, Draft& draft) {
  if (times.empty()) return absl::OkStatus();
  ArrayWriter written(draft, {Array::kVertexTimes, type});
  for (const uint32_t vertex : order) written.Add(times[vertex]);
  return written.Finish();
}

absl::StatusOr<std::vector<uint32_t>> WriteVertices(InputVertices& input, int32_t type,
                                                    v1::VertexType& description, Draft& draft) {
  description = input.described;
  for (int i = 0; const ColumnTally& tally : input.tallies)
    tally.Settle(*description.mutable_columns(i++));
  SettleTimeColumn(description);
  description.set_name(input.name);
  description.set_count(input.ids.size());
  description.set_text_ids(input.ids.is_text());
  description.set_id_type(input.id_type.value_or(""));
  description.set_feature_precision(static_cast<v1::Precision>(input.precision));
  GenerateSplits(input, description);

  const std::vector<uint32_t> order = input.ids.Sort();
  CLEAVE_RETURN_IF_ERROR(WriteIds(std::exchange(input.ids, {}), order, type, description, draft));
  CLEAVE_RETURN_IF_ERROR(WriteLabels(input, order, type, description, draft));
  CLEAVE_RETURN_IF_ERROR(WriteTimes(std::exchange(input.times, {}), order, type, draft));
  input.labels = std::vector<int32_t>();
  input.splits = {};
  return RanksOf(order);
}

}  // namespace cleave::store
