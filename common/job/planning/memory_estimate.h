#pragma once

// Upper bounds on the memory of a job's busiest worker and its sampler. Batches are taken at the
// most that their fanouts allow. A layer's own share comes from LayerType::Footprint, and this adds
// what the engine holds around any layer. tests/cluster holds real daemons to these figures.

#include <algorithm>
#include <cstdint>

#include "cleave/v1/sampler.pb.h"
#include "common/job/job_plan.h"
#include "common/job/planning/job_shape.h"
#include "common/job/planning/memory_plan.h"

namespace cleave {

struct PairBytes {
  PairBytes operator+(PairBytes more) const {
    return {worker + more.worker, sampler + more.sampler};
  }
  PairBytes operator*(double times) const { return {worker * times, sampler * times}; }
  // What counts against a Budget with that value of `shared`.
  double Peak(bool shared) const { return shared ? worker + sampler : std::max(worker, sampler); }

  double worker = 0;
  double sampler = 0;
};

// What a pair can page, in bytes. Each daemon's are in the order in which they get its memory.
struct PageableBytes {
  PairBytes Total() const {
    return {features + embedding_state + link_outputs, topology + training_edges};
  }

  double features = 0;         // With any learned embeddings, which share their rows.
  double embedding_state = 0;  // Those embeddings' optimiser state, and their best values.
  double link_outputs = 0;     // What link prediction's evaluation computes for each vertex.
  double topology = 0;
  double training_edges = 0;
};

// `job` must outlive it. A chunk's size counts its edges and vertices together.
class MemoryEstimate {
 public:
  explicit MemoryEstimate(const JobPlan& job, Skew skew = {});

  // Whether the job ever computes all its vertices with every neighbour.
  bool evaluates() const { return evaluates_; }
  int64_t most_micro_batches() const;

  PageableBytes Pageable() const;
  // All that can be paged, which is mostly the part's features and edges.
  PairBytes Graph() const { return Pageable().Total(); }
  // All but the graph. A `chunk_size` of 0 evaluates in one batch.
  PairBytes Rest(int64_t micro_batches, double chunk_size, bool shared) const;
  // The same for inference by halos, of which `halo` is the largest.
  PairBytes RestForHalo(const v1::Halo& halo, bool shared) const;

  // The size of chunk that is in proportion to such micro-batches. 0 if the job never evaluates.
  double ChunkSize(int64_t micro_batches) const;
  PairBytes OfChunk(double size) const;
  // The layers' outputs that chunked inference reads once for each edge, and so gains from holding.
  double ChunkedActivations() const;
  // The most that inference by slices of columns can use.
  double SlicedActivations() const;
  // What sampling so many batches in one go adds, on a GPU that both daemons share.
  double OfGroup(int group) const;

 private:
  using Layer = JobShape::Layer;

  double CopiesOfWeights() const;
  PairBytes OfTask() const;
  PairBytes WithEdgeTask(PairBytes bytes, double split) const;
  PairBytes WithLinkTraining(PairBytes bytes, const LinkPlan& links, double split) const;
  PairBytes Fixed() const;
  PairBytes WithFixed(PairBytes working, bool shared) const;
  PairBytes OfLayer(const Layer& layer, double destinations, double edges, double sources,
                    bool loads_inputs) const;
  PairBytes OfEvaluation(const Layer& layer, double destinations, double edges,
                         double sources) const;
  PairBytes OfTraining(int64_t micro_batches) const;

  const JobPlan& job_;
  const JobShape shape_;
  const double parts_;
  const double targets_;  // Of the busiest replica's batch.
  const double rows_;     // The vertices of the largest part.
  const bool evaluates_;
};

}  // namespace cleave
