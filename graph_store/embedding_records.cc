#include "graph_store/embedding_records.h"

#include <functional>
#include <queue>
#include <string>
#include <utility>
#include <vector>

namespace cleave::store {
namespace {

constexpr int64_t kVertexNumberBytes = sizeof(int32_t);

// One rank's array, and the record that was last read from it.
struct RankRecords {
  // Returns false at the end.
  absl::StatusOr<bool> Advance(int64_t record_bytes) {
    CLEAVE_ASSIGN_OR_RETURN(const std::string_view rest, reader.RestOfBlock(offset));
    if (rest.empty()) return false;
    record.clear();
    CLEAVE_RETURN_IF_ERROR(reader.Read(offset, record_bytes, record));
    offset += record_bytes;
    return true;
  }

  ArrayReader reader;
  int64_t offset = 0;
  std::string record = {};
};

}  // namespace

absl::Status SendRowsByVertex(const Snapshot& snapshot, std::span<const int64_t> objects,
                              Array array, RecordLayout layout, Sink<std::string_view> sink) {
  if (layout.record_bytes > kMaxMessageBytes || layout.row_bytes <= 0 ||
      layout.row_bytes >= layout.record_bytes ||
      layout.record_bytes - layout.row_bytes < kVertexNumberBytes) {
    return BadInput("a record of ", layout.record_bytes, " bytes cannot have a row of ",
                    layout.row_bytes);
  }
  std::vector<RankRecords> ranks;
  using Next = std::pair<int32_t, size_t>;  // A vertex, and the rank that has it.
  std::priority_queue<Next, std::vector<Next>, std::greater<>> queue;
  const auto advance = [&](size_t rank) -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(const bool more, ranks[rank].Advance(layout.record_bytes));
    if (more) queue.emplace(ValueAt<int32_t>(ranks[rank].record, 0), rank);
    return absl::OkStatus();
  };
  for (const int64_t object : objects) {
    ranks.push_back({snapshot.Open(object, {array})});
    CLEAVE_RETURN_IF_ERROR(advance(ranks.size() - 1));
  }
  std::string rows;
  for (int32_t previous = -1; !queue.empty();) {
    const auto [vertex, rank] = queue.top();
    queue.pop();
    if (vertex <= std::exchange(previous, vertex)) {
      return absl::DataLossError("the stored embeddings repeat a vertex, or are out of order");
    }
    rows.append(ranks[rank].record, layout.record_bytes - layout.row_bytes);
    CLEAVE_RETURN_IF_ERROR(advance(rank));
    if (rows.size() < kChunkBytes && !queue.empty()) continue;
    CLEAVE_RETURN_IF_ERROR(sink(rows));
    rows.clear();
  }
  return absl::OkStatus();
}

absl::Status SendLearnedEmbeddings(const Snapshot& snapshot, std::span<const int64_t> shares,
                                   Sink<std::string_view> sink) {
  CLEAVE_ASSIGN_OR_RETURN(
      const auto row_bytes,
      snapshot.Open(shares.front(), {Array::kEmbeddingRowBytes}).ReadAll<int64_t>());
  if (row_bytes.empty()) return absl::OkStatus();
  return SendRowsByVertex(snapshot, shares, Array::kEmbeddingRecords,
                          {kVertexNumberBytes + row_bytes.front(), row_bytes.front()}, sink);
}

}  // namespace cleave::store
