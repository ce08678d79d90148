#pragma once

// Which edges link prediction or an edge task predicts, and how they are split and scored.

#include <cstdint>
#include <vector>

#include "cleave/v1/dataset.pb.h"
#include "cleave/v1/job.pb.h"
#include "common/graph/edge_split.h"
#include "common/graph/limits.h"

namespace cleave {

// How a pair of embeddings is scored. DistMult has a learned vector for each edge type.
enum class LinkDecoder : uint8_t { kDot, kDistMult };

// How an edge's score is set against its negatives'. The pairwise loss is BPR.
enum class LinkLossKind : uint8_t { kLogistic, kSoftmax, kPairwise };

struct LinkPlan {
  // Whether each edge is set against every vertex of its destination's type, under a softmax.
  bool scores_all_vertices() const { return negatives == kAllNegatives; }
  // Whether the edges of a batch share their negatives, and whether those are only a sample.
  bool shares_negatives() const { return loss != LinkLossKind::kLogistic; }
  bool shares_sample() const { return shares_negatives() && !scores_all_vertices(); }
  // Whether the job is judged by each source's top K. It then works in the files' direction only.
  bool recommends() const { return top_count > 0; }

  LinkDecoder decoder = LinkDecoder::kDot;
  LinkLossKind loss = LinkLossKind::kLogistic;
  int negatives = 1;             // How many are sampled, or kAllNegatives. 0 in an edge task.
  int top_count = 0;             // The K of the job's metric, if it has one.
  int64_t max_scored_edges = 0;  // Of the validation split, and of the test split.
  // By edge type. A predicted type's stored reverse is predicted too.
  std::vector<bool> predicted_types;
  EdgeSplit::Rule split_rule = EdgeSplit::Rule::kAtRandom;
  bool temporal = false;   // Each edge sees only older ones.
  bool all_timed = false;  // Every predicted type has times.
  // An estimate: a random split varies, and edges that would leak a held-out one are left out.
  int64_t training_edges = 0;
  int labelled_type = -1;  // The target of an edge task, or -1 for links.
};

// The split of a job's edges, yet to be settled. `types` lists the removed vertices.
EdgeSplit EdgeSplitOf(const LinkPlan& links, bool trains, GraphTypes types,
                      const v1::Encoders& encoders);

// Part of CompileJob. Validation and the choice of defaults call it earlier, with a config that may
// be incomplete. Listed edge types that the dataset lacks are ignored.
LinkPlan CompileLinks(const v1::JobConfig& config, const v1::Dataset& dataset);

}  // namespace cleave
