#include "graph_store/import/adjacency.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <type_traits>
#include <utility>

#include "graph_store/import/edge_batch.h"
#include "graph_store/scratch/spool_sorter.h"

namespace cleave::store {
namespace {

// One vertex type's buckets, and what is learnt of it while edges are distributed to them.
struct Destinations {
  uint32_t StableId(uint32_t code) const { return stable_ids.empty() ? code : stable_ids[code]; }
  Spool& BucketOf(uint32_t vertex) const { return buckets[vertex >> bucket_bits]; }

  std::span<const uint32_t> stable_ids;  // Empty if they are the codes.
  int bucket_bits = 0;                   // A bucket has the edges into 2^bucket_bits vertices.
  std::span<Spool> buckets = {};
  std::vector<uint8_t> touched = {};
  bool has_held_out = false;
};

// Record is the smallest of PlainInEdge, InEdge and AttributedEdge that has all the columns.
template <typename Record>
class EdgeBuckets {
 public:
  EdgeBuckets(const UnsortedEdges& edges, const std::vector<std::vector<uint32_t>>& stable_ids,
              const ScratchDisk& disk, int64_t memory_bytes)
      : sorter_(disk, memory_bytes / 2) {
    const std::vector<int64_t>& in_edges = edges.most_in_edges;
    const BucketPlan plan(std::reduce(in_edges.begin(), in_edges.end()) * sizeof(Record),
                          memory_bytes);
    std::vector<int64_t> first_buckets = {0};
    for (size_t type = 0; type < stable_ids.size(); ++type) {
      const uint64_t count = stable_ids[type].size();
      Destinations& vertices = vertex_types_.emplace_back();
      if (!std::ranges::is_sorted(stable_ids[type])) vertices.stable_ids = stable_ids[type];
      vertices.touched.resize(count);
      const uint64_t wanted = 1 + in_edges[type] * sizeof(Record) / plan.bucket_bytes;
      constexpr int kMostBucketBits = 31;  // Stable ids are below 2^31.
      // Rounded up, so that there are no more buckets than the plan allows.
      vertices.bucket_bits = std::min<int>(kMostBucketBits, std::bit_width(count / wanted));
      first_buckets.push_back(first_buckets.back() + (count >> vertices.bucket_bits) + 1);
      source_bits_ = std::max<int>(source_bits_, std::bit_width(count));
    }
    buckets_ = plan.MakeBuckets(disk, first_buckets.back());
    for (size_t type = 0; type < stable_ids.size(); ++type) {
      vertex_types_[type].buckets = {buckets_.begin() + first_buckets[type],
                                     buckets_.begin() + first_buckets[type + 1]};
    }
  }

  // Takes the batches so as to free their space.
  void Deal(UnsortedEdges& edges) {
    const Spool batches = std::move(edges.batches);
    const std::vector<EdgeTypeNumbers>& types = edges.types;
    EdgeBatch batch;
    for (int64_t offset = 0; offset < batches.size();) {
      offset = batch.ReadFrom(batches, offset);
      if (batch.sources.empty()) continue;
      if constexpr (kAttributed) ReadAttributes(batch, edges);
      // A batch may have several types, but they join the same vertex types.
      const EdgeTypeNumbers& first = types[batch.TypeAt(0)];
      Renumber(batch.sources, vertex_types_[first.from]);
      Renumber(batch.destinations, vertex_types_[first.to]);
      DealBatch(batch, types, /*reverse=*/false, vertex_types_[first.to]);
      if (batch.header.undirected != 0) {
        DealBatch(batch, types, /*reverse=*/true, vertex_types_[first.from]);
      }
    }
  }

  int64_t TakeIsolated(int32_t type) {
    return std::ranges::count(std::exchange(vertex_types_[type].touched, {}), 0);
  }
  bool HasHeldOut(int32_t type) const { return vertex_types_[type].has_held_out; }

  absl::Status Drain(int32_t type, InEdgeWriter& writer) {
    for (const Spool& bucket : vertex_types_[type].buckets) {
      sorter_.Sort(bucket, [&](std::span<const Record> sorted) {
        if constexpr (kPlain) {
          writer.Add(sorted, source_bits_);
        } else {
          writer.Add(sorted);
        }
      });
      CLEAVE_RETURN_IF_ERROR(writer.status());
    }
    return writer.Finish();
  }

 private:
  static constexpr bool kPlain = std::is_same_v<Record, PlainInEdge>;
  static constexpr bool kAttributed = std::is_same_v<Record, AttributedEdge>;

  void ReadAttributes(const EdgeBatch& batch, const UnsortedEdges& edges) {
    attributes_.resize(batch.sources.size());
    const int64_t bytes = std::ssize(AsBytes(attributes_));
    edges.attributes->records.Read(attribute_bytes_read_, attributes_.data(), bytes);
    attribute_bytes_read_ += bytes;
    for (size_t i = 0; EdgeAttributes& own : attributes_) {
      own.label = edges.attributes->classes.Apply(edges.types[batch.TypeAt(i++)].type, own.label);
    }
  }

  static void Renumber(std::vector<uint32_t>& codes, Destinations& vertices) {
    uint8_t* const touched = vertices.touched.data();
    for (uint32_t& vertex : codes) {
      vertex = vertices.StableId(vertex);
      touched[vertex] = 1;
    }
  }

  void DealBatch(const EdgeBatch& batch, const std::vector<EdgeTypeNumbers>& types, bool reverse,
                 Destinations& into) {
    const std::span sources(reverse ? batch.destinations : batch.sources);
    const std::span destinations(reverse ? batch.sources : batch.destinations);
    for (size_t i = 0; i < sources.size(); ++i) {
      InEdge edge = {.destination = destinations[i], .source = sources[i], .reverse = reverse};
      if constexpr (kPlain) {
        into.BucketOf(edge.destination).Add(PlainInEdge::Pack(edge, source_bits_));
      } else {
        ForEachColumn(kStoredColumns, [&](const auto& column) {
          if (!batch[column].empty()) edge.*column.field = batch[column][i];
        });
        const EdgeTypeNumbers& numbers = types[batch.TypeAt(i)];
        edge.type = reverse ? numbers.reverse_type : numbers.type;
        into.has_held_out |= edge.IsHeldOut();
        Record record{edge};
        if constexpr (kAttributed) record.attributes = attributes_[i];
        into.BucketOf(edge.destination).Add(record);
      }
    }
  }

  std::vector<Destinations> vertex_types_;
  std::vector<Spool> buckets_;
  int source_bits_ = 0;
  SpoolSorter<Record> sorter_;
  std::vector<EdgeAttributes> attributes_;  // Of the batch that is being dealt.
  int64_t attribute_bytes_read_ = 0;
};

void DescribeEdgeCounts(const EdgeCounts& counts, v1::EdgeType& type) {
  type.set_count(std::reduce(counts.by_split.begin(), counts.by_split.end()));
  type.set_reverses_added(counts.reverses_added);
  type.set_duplicates(counts.duplicates);
  type.set_self_loops(counts.self_loops);
  type.set_negative_weights(counts.negative_weights);
  type.mutable_splits()->set_train(counts.by_split[kTrain]);
  type.mutable_splits()->set_val(counts.by_split[kVal]);
  type.mutable_splits()->set_test(counts.by_split[kTest]);
}

template <typename Record>
absl::Status SortAndWrite(UnsortedEdges& edges,
                          const std::vector<std::vector<uint32_t>>& stable_ids,
                          const ScratchDisk& disk, int64_t memory_bytes, v1::Dataset& dataset,
                          Draft& draft) {
  EdgeBuckets<Record> buckets(edges, stable_ids, disk, memory_bytes);
  buckets.Deal(edges);
  std::vector<EdgeCounts> counts(dataset.edge_types_size());
  for (int32_t type = 0; type < dataset.vertex_types_size(); ++type) {
    dataset.mutable_vertex_types(type)->set_isolated(buckets.TakeIsolated(type));
    InEdgeWriter writer(dataset, type, edges.columns, buckets.HasHeldOut(type), counts, disk,
                        draft);
    if (edges.attributes) writer.WriteAttributes(edges.attributes->rows, type, draft);
    CLEAVE_RETURN_IF_ERROR(buckets.Drain(type, writer));
  }
  for (int32_t type = 0; type < dataset.edge_types_size(); ++type) {
    DescribeEdgeCounts(counts[type], *dataset.mutable_edge_types(type));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status WriteInEdges(UnsortedEdges edges, const std::vector<std::vector<uint32_t>>& stable_ids,
                          const ScratchDisk& disk, int64_t memory_bytes, v1::Dataset& dataset,
                          Draft& draft) {
  if (edges.attributes) {
    return SortAndWrite<AttributedEdge>(edges, stable_ids, disk, memory_bytes, dataset, draft);
  }
  return edges.columns.any()
             ? SortAndWrite<InEdge>(edges, stable_ids, disk, memory_bytes, dataset, draft)
             : SortAndWrite<PlainInEdge>(edges, stable_ids, disk, memory_bytes, dataset, draft);
}

}  // namespace cleave::store
