#pragma once

#include <string>
#include <vector>

#include "cleave/v1/job.pb.h"

namespace cleave {

// For people: a line such as "chose for model: type sage, layers 2" for each section in which
// `chosen` has keys that `stated` lacks.
std::vector<std::string> DescribeChoices(const v1::JobConfig& stated, const v1::JobConfig& chosen);

}  // namespace cleave
