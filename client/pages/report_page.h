#pragma once

// Renders report.html, the page that is saved with a job's results.

#include <istream>
#include <string>

#include "absl/status/statusor.h"

namespace cleave {

// Returns the whole page. `report` reads the job's report.json, `dataset` is the name to show, and
// `job_yaml` is the text of its job file. Fails if the report is malformed.
absl::StatusOr<std::string> ReportPage(std::istream& report, const std::string& dataset,
                                       const std::string& job_yaml);

}  // namespace cleave
