#pragma once

#include <string>

#include "cleave/v1/assignment.pb.h"
#include "worker/trainer.h"

namespace cleave {

// The bytes of report.json.
std::string EncodeReport(const TrainingResult& result, const v1::Assignment& assignment);

}  // namespace cleave
