#pragma once

#include <string>

#include "cleave/v1/assignment.pb.h"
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
std::string EncodeReport(const TrainingResult& result, const v1::Assignment& assignment);
std::string EncodeReport(const std::vector<InferenceRecord>& ranks,
                         const v1::Assignment& assignment);

}  // namespace cleave
