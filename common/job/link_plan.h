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

struct LinkPlan {
  // Whether each edge is set against every vertex of its destination's type, under a softmax.
  bool scores_all_vertices() const { return negatives == kAllNegatives; }

  LinkDecoder decoder = LinkDecoder::kDot;
  int negatives = 1;             // Sampled for each edge, or kAllNegatives. 0 in an edge task.
  int64_t max_scored_edges = 0;  // Of the validation split, and of the test split.
  // By edge type. A predicted type's stored reverse is predicted too.
  std::vector<bool> predicted_types;
  EdgeSplit::Rule split_rule = EdgeSplit::Rule::kAtRandom;
  bool temporal = false;   // A batch sees only edges older than its own.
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
