#pragma once

#include <istream>
#include <string>

#include "absl/status/statusor.h"

namespace cleave {

// report.html, from a job's report.json and job.yaml.
absl::StatusOr<std::string> ReportPage(std::istream& report, const std::string& dataset,
                                       const std::string& job_yaml);

}  // namespace cleave
