#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include "common/device/tiered_bytes.h"
#include "common/graph/edge_split.h"
#include "common/graph/scratch_file.h"
#include "sampler_service/frontier_exchange.h"

namespace cleave {

// Which of the training edges a sampler keeps, and how many bytes of them in memory.
struct EdgeShare {
  int part = 0;
  int parts = 1;
  int64_t budget_bytes = DeviceBudget::kUnlimited;
};

// One sampler's share of the edges that a job trains on. The edges are numbered in the store's
// order, or in a temporal job by time and then in that order. A replica's samplers take them in
// turn: edge n is part n % parts's. What exceeds the budget lies in a scratch file. Immutable.
class TrainingEdges {
 public:
  struct Edge {
    int32_t source;
    int32_t destination;
    int32_t type;
    int32_t place;  // As in TypedEdge.
    int64_t time;
  };

  // With `one_way`, it leaves out the reverse types that the import added. Throws
  // std::invalid_argument if no edge is left.
  TrainingEdges(const EdgeSplit& split, const ScanEdges& scan, bool one_way = false,
                EdgeShare share = {});

  // Of all samplers together.
  int64_t size() const { return size_; }
  bool temporal() const { return temporal_; }
  // No edge would then have an earlier one to see. So they see each other, as if they had no times.
  bool has_one_time() const { return first_time_ == last_time_; }

  // The edges with these numbers, whichever sampler has them. All samplers of a replica must call
  // it with the same numbers, once for each `step`. Throws Aborted on `stop`.
  std::vector<Edge> Gather(std::span<const int64_t> numbers, int64_t step,
                           FrontierExchange& exchange, const std::stop_token& stop) const;

 private:
  // An index counts this sampler's own edges.
  void Put(int64_t index, const Edge& edge);
  void WritePending();
  Edge Get(int64_t index) const;

  const bool temporal_;
  const EdgeShare share_;
  const int64_t most_held_;
  int64_t size_ = 0;
  int64_t first_time_ = kEndOfTime;
  int64_t last_time_ = kTimeless;
  std::deque<Edge> held_;  // A vector would exceed the budget as it grew.
  std::unique_ptr<ScratchFile> file_;
  // During construction: neighbouring edges that are about to be written, and the first's index.
  std::vector<Edge> pending_;
  int64_t first_pending_ = 0;
};

}  // namespace cleave
