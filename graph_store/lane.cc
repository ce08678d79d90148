#include "graph_store/lane.h"

#include <algorithm>
#include <ranges>

#include "graph_store/placement.h"

namespace cleave::store {
namespace {

// The vertices that appends added have no place in the CSC, so their stripes assume this degree.
constexpr int64_t kAssumedDegree = 16;

// Finds vertices in a CSC's offsets, by ascending edge numbers.
class OffsetSearch {
 public:
  OffsetSearch(ArrayReader offsets, int64_t vertices)
      : offsets_(std::move(offsets)), vertices_(vertices) {}

  // The first vertex whose edges start at `edge` or later, or the number of vertices.
  absl::StatusOr<int64_t> FirstFrom(int64_t edge) {
    while (next_ < vertices_) {
      CLEAVE_ASSIGN_OR_RETURN(const std::string_view rest,
                              offsets_.RestOfBlock(next_ * sizeof(int64_t)));
      const int count = static_cast<int>(rest.size() / sizeof(int64_t));
      if (count == 0) return absl::DataLossError("the stored offsets of edges end too soon");
      const auto places = std::views::iota(0, count);
      const auto is_before = [&](int place) { return ValueAt<int64_t>(rest, place) < edge; };
      const auto found = std::ranges::partition_point(places, is_before);
      next_ += found - places.begin();
      if (found != places.end()) break;
    }
    return std::min(next_, vertices_);
  }

 private:
  ArrayReader offsets_;
  const int64_t vertices_;
  int64_t next_ = 0;
};

}  // namespace

absl::Status Lane::ForEachStripe(int64_t stripes, int64_t first_shard, Sink<int64_t> send) const {
  // Each round starts with lane 0, so the first and the last may have turns without a stripe.
  for (int64_t round = -(first_shard % lanes_); round < stripes; round += lanes_) {
    const int64_t stripe = round + number_;
    if (stripe >= 0 && stripe < stripes) CLEAVE_RETURN_IF_ERROR(send(stripe));
    CLEAVE_RETURN_IF_ERROR(end_turn_());
  }
  return absl::OkStatus();
}

absl::Status Lane::ForEachRange(int64_t first, int64_t end, int64_t per_stripe, int64_t first_shard,
                                SendRange send) const {
  if (!end_turn_) return send(first, end);
  const int64_t stripes = std::max<int64_t>(1, (end - first + per_stripe - 1) / per_stripe);
  return ForEachStripe(stripes, first_shard, [&](int64_t stripe) {
    const int64_t start = first + stripe * per_stripe;
    return send(start, std::min(end, start + per_stripe));
  });
}

absl::Status Lane::ForEachRangeOfEdges(const Snapshot& snapshot, const StoredDataset& dataset,
                                       int32_t type, bool held_out, int64_t per_stripe,
                                       SendRange send) const {
  const int64_t vertices = dataset.description.vertex_types(type).count();
  if (!end_turn_) return send(0, vertices);
  const StoredDataset::Layer& import = dataset.layers.front();
  const int64_t first_shard = FirstStripeShard(import.object, type);
  const ArrayId offsets{held_out ? Array::kHeldOutOffsets : Array::kOffsets, type};
  const ArrayId sources{held_out ? Array::kHeldOutSources : Array::kSources, type};
  CLEAVE_ASSIGN_OR_RETURN(const bool has_edges, snapshot.Has(import.object, sources));
  const int64_t imported = has_edges ? import.counts[type] : 0;
  if (has_edges) {
    CLEAVE_ASSIGN_OR_RETURN(const int64_t edges,
                            snapshot.Open(import.object, offsets).At<int64_t>(imported));
    OffsetSearch search(snapshot.Open(import.object, offsets), imported);
    const auto send_stripe = [&](int64_t stripe) -> absl::Status {
      CLEAVE_ASSIGN_OR_RETURN(const int64_t first, search.FirstFrom(stripe * per_stripe));
      CLEAVE_ASSIGN_OR_RETURN(const int64_t end, search.FirstFrom((stripe + 1) * per_stripe));
      return send(first, end);
    };
    CLEAVE_RETURN_IF_ERROR(ForEachStripe(edges / per_stripe + 1, first_shard, send_stripe));
    if (imported == vertices) return absl::OkStatus();
  }
  return ForEachRange(imported, vertices, per_stripe / kAssumedDegree + 1, first_shard, send);
}

}  // namespace cleave::store
