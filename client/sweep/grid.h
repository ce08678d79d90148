#pragma once

// The keys that a sweep varies, and the combinations of their values.

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace cleave {

// A guard against typing errors, since a grid grows as the product of its lists.
inline constexpr int64_t kMaxSweepRuns = 10'000;

// A job's key, and one value for it.
struct KeyValue {
  std::string key;
  std::string text;  // In YAML, as `--set` takes it.
  nlohmann::json value;
};

// One key with each of its values.
using GridAxis = std::vector<KeyValue>;
// A value for each of several keys.
using GridPoint = std::vector<KeyValue>;

// "model.hidden=64 train.lr=0.01".
std::string LabelOf(const GridPoint& point);

// Each varied point is a setting, which is run at every averaged point with every seed.
struct SweepGrid {
  // Each list is KEY=[A, B]. Refuses more than kMaxSweepRuns runs before it makes any point.
  static absl::StatusOr<SweepGrid> Parse(const std::vector<std::string>& varied,
                                         const std::vector<std::string>& averaged, int seeds);

  // The last key changes fastest. Without keys, there is one empty point.
  std::vector<GridPoint> varied;
  std::vector<GridPoint> averaged;
  int seeds = 1;
};

}  // namespace cleave
