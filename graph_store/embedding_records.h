#pragma once

// Learned embeddings stay as their workers sent them: an array for each rank, with a record for
// each of its vertices in ascending order. A record starts with the vertex's int32 number, and ends
// with the row that the model's file takes. The ranks' arrays become one table only as it is sent.

#include <cstdint>
#include <span>
#include <string_view>

#include "graph_store/database.h"

namespace cleave::store {

struct RecordLayout {
  int64_t record_bytes;
  int64_t row_bytes;
};

// Sends the rows in that array of all `objects`, by vertex, about a MiB at a time. It holds one
// block of each. DATA_LOSS if a record is cut short, or a vertex is repeated or out of order.
absl::Status SendRowsByVertex(const Snapshot& snapshot, std::span<const int64_t> objects,
                              Array array, RecordLayout layout, Sink<std::string_view> sink);

// The same for the shares of a job's results, of which the first is rank 0's. It sends nothing if
// the job learned no embeddings.
absl::Status SendLearnedEmbeddings(const Snapshot& snapshot, std::span<const int64_t> shares,
                                   Sink<std::string_view> sink);

}  // namespace cleave::store
