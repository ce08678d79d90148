#pragma once

// What a worker holds of the edges into its part's vertices, and of their times. It depends on the
// job's split and labels, so unlike a LoadedPart it is not kept between jobs.

#include <optional>
#include <stop_token>

#include "cleave/v1/assignment.pb.h"
#include "common/graph/edge_split.h"
#include "common/job/job_plan.h"
#include "worker/edge_table.h"
#include "worker/service/loaded_timeline.h"
#include "worker/tasks/target_edges.h"

namespace cleave {

struct LoadedEdges {
  const EdgeTable* table_or_null() const { return table ? &*table : nullptr; }
  const Timeline* timeline_or_null() const { return times ? &times->timeline : nullptr; }

  std::optional<EdgeTable> table;  // If the model reads anything of edges.
  // These two are only for an edge task, and the second only for rank 0 of one that trains.
  std::optional<TargetEdges> targets;
  std::optional<EdgeSplitCounts> split_counts;
  std::optional<LoadedTimeline> times;  // If the job is temporal.
};

// Streams them from the store to the processor, unless the job needs none. Failures throw.
LoadedEdges LoadEdges(const v1::Assignment& assignment, const JobPlan& job,
                      const Processor& processor, const std::stop_token& stop);

}  // namespace cleave
