#pragma once

// Which shards hold a block. An array is cut into stripes, which go to the shards in turn. Arrays
// with a value for each vertex, or for each edge, are cut at the same vertices or edges, so that a
// shard has all the columns of a stripe and can serve a read of it alone.

#include <cstdint>
#include <vector>

#include "graph_store/schema.h"

namespace cleave::store {

// The vertices or edges in a stripe of an array of single values.
inline constexpr int64_t kStripeValues = int64_t{1} << 16;

// The size of such a stripe. 0 for any other array, whose stripes are a full block each.
int64_t ValueStripeBytes(Array array);

// The rows in a full block, and so in a stripe, of features or numeric labels.
int64_t RowsPerStripe(int64_t row_bytes);

// Stripe s lies on shard (s + this) % shards. It varies, so that small arrays do not pile up.
inline int64_t FirstStripeShard(int64_t object, int32_t vertex_type) {
  return object + vertex_type;
}

// The shard that keeps a copy of the catalog, and of the objects that are not spread.
inline constexpr int kStandbyShard = 1;

// The shards with the copies of a block, given that of its first copy and how many shards its
// object is spread over. The second copy lies on the next shard.
std::vector<int> HoldersOf(int first, int spread, int copies);

}  // namespace cleave::store
