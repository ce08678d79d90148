#pragma once

#include <algorithm>
#include <cstdint>

#include "cleave/v1/sampler.pb.h"
#include "common/job/job_shape.h"
#include "common/job/memory_plan.h"

namespace cleave {

struct Bytes {
  Bytes operator+(Bytes more) const { return {worker + more.worker, sampler + more.sampler}; }
  Bytes operator*(double times) const { return {worker * times, sampler * times}; }
  double On(bool shared) const { return shared ? worker + sampler : std::max(worker, sampler); }

  double worker = 0;
  double sampler = 0;
};

// What the busiest worker and its sampler hold, as memory_plan.h says.
class Estimate : JobShape {
 public:
  Estimate(const v1::JobConfig& config, const v1::Dataset& dataset, Skew skew = {});

  bool evaluates() const { return evaluates_; }
  int64_t most_pieces() const { return whole_steps_ ? 1 : static_cast<int64_t>(targets_); }

  // The part's features and edges, as far as they can be paged.
  Bytes Graph() const;
  // All but the graph. A `sweep` of 0 evaluates in one batch.
  Bytes Rest(int64_t pieces, double sweep, bool shared) const;
  // The same for inference by halos, of which this is the largest.
  Bytes RestAround(const v1::Halo& halo, bool shared) const;

  // Sweeps take about a quarter of what the pieces do.
  double SweepSize(int64_t pieces) const;
  Bytes Sweep(double size) const;
  // The outputs that a sweep reads by edge, and so gains from holding.
  double SweptRows() const;
  // A second copy of the input rows, and for each batch its source numbers, its three places in the
  // ring and the builder's sorts.
  double OfGroup(int group) const;

 private:
  Bytes Fixed() const;
  Bytes OfTask(const v1::JobConfig& config, const v1::Dataset& dataset) const;
  Bytes WithFixed(Bytes working, bool shared) const;
  Bytes OfLayer(const Layer& layer, double destinations, double drawn, double sources,
                bool loads) const;
  Bytes OfEvaluation(const Layer& layer, double destinations, double in_edges,
                     double sources) const;
  Bytes Training(int64_t pieces) const;

  const bool trains_;
  const double parts_;
  const double targets_;  // Of a replica's batch.
  const double rows_;
  const bool evaluates_;
  const bool permutes_;
  const bool whole_steps_;
  const Bytes task_;
};

}  // namespace cleave
