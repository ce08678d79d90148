#pragma once

#include <optional>
#include <stop_token>

#include "cleave/v1/assignment.pb.h"
#include "common/job/job_plan.h"
#include "worker/tasks/labels.h"
#include "worker/timeline.h"

namespace cleave {

struct LoadedTimeline {
  Timeline timeline;
  // Only where a vertex task trains. They are by target, and other parts' targets are in no split.
  std::optional<Labels> labels = {};
};

// Nothing unless the job is temporal. Failures throw.
std::optional<LoadedTimeline> LoadTimeline(const v1::Assignment& assignment, const JobPlan& job,
                                           const Processor& processor, const std::stop_token& stop);

}  // namespace cleave
