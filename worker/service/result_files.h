#pragma once

// The two files that a job's results have beside its predictions.

#include <optional>
#include <string>
#include <vector>

#include "cleave/v1/assignment.pb.h"
#include "common/graph/edge_split.h"
#include "common/job/job_plan.h"
#include "worker/trainer.h"

namespace cleave {

// What one rank of an inference job did, for the report.
struct InferenceRecord {
  int64_t vertices = 0;
  double loading_seconds = 0;
  double saving_seconds = 0;
  InferenceSeconds seconds;
};

// The bytes of model.safetensors up to any learned embeddings, with the dataset's encoders if it
// has any.
std::string EncodeModel(const std::vector<NamedTensor>& weights, const v1::Dataset& dataset);

// The bytes of report.json, for a training job and for an inference job.
std::string EncodeReport(const TrainingResult& result, const v1::Assignment& assignment,
                         const JobPlan& job, const std::optional<EdgeSplitCounts>& edge_splits);
std::string EncodeReport(const std::vector<InferenceRecord>& ranks,
                         const v1::Assignment& assignment, const JobPlan& job);

}  // namespace cleave
