#pragma once

// Ids for the rows of a vertex table that has none, such as a log of events.

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "cleave/v1/catalog.pb.h"

namespace cleave {

// A row's id is a hash of its keys, time and features, as they were parsed. Row numbers would be
// simpler, but the dataset would then depend on the order of the rows, and an append's rows would
// replace those of the import. Use one for all the chunks of a type.
class GeneratedIds {
 public:
  // Sets the `ids` of a chunk that is otherwise complete.
  void Add(v1::VertexChunk& chunk);

 private:
  // How many rows have had each hash. Equal rows are told apart by that count.
  absl::flat_hash_map<uint64_t, int64_t> seen_;
};

}  // namespace cleave
