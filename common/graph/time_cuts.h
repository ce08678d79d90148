#pragma once

// Where a split by time divides edges or targets.

#include <cstdint>
#include <vector>

namespace cleave {

// The times at which the validation and the test split begin.
struct TimeCuts {
  int64_t validation;
  int64_t test;
};

// Holds out the latest tenth of `times`, which ascend, for test and the tenth before for
// validation. There are at least three. Starting weights have trained up to `trained_before`.
TimeCuts ChooseTimeCuts(std::vector<int64_t> times, int64_t trained_before);

}  // namespace cleave
