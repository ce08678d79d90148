#pragma once

#include <optional>
#include <string>

#include "cleave/v1/assignment.pb.h"
#include "common/graph/edge_split.h"
#include "worker/trainer.h"

namespace cleave {

// One rank's side of an inference job.
struct InferenceRecord {
  int64_t vertices = 0;
  double loading_seconds = 0;
  double saving_seconds = 0;
  InferenceSeconds seconds;
};

// The bytes of report.json.
std::string EncodeReport(const TrainingResult& result, const v1::Assignment& assignment,
                         const std::optional<EdgeSplitCounts>& edge_splits);
std::string EncodeReport(const std::vector<InferenceRecord>& ranks,
                         const v1::Assignment& assignment);

}  // namespace cleave
