#pragma once

// The keys of a report's metrics.

#include <string_view>

namespace cleave::metric {

inline constexpr char kAccuracy[] = "accuracy";
inline constexpr char kMacroF1[] = "macro_f1";
inline constexpr char kMicroF1[] = "micro_f1";
inline constexpr char kRocAuc[] = "roc_auc";
inline constexpr char kAveragePrecision[] = "average_precision";
inline constexpr char kRmse[] = "rmse";
inline constexpr char kMae[] = "mae";
inline constexpr char kMrr[] = "mrr";
inline constexpr char kHitsAt1[] = "hits_at_1";
inline constexpr char kHitsAt3[] = "hits_at_3";
inline constexpr char kHitsAt10[] = "hits_at_10";

// Whether a metric judges how positives rank among negatives, and so is undefined without both.
inline bool IsOfRanking(std::string_view name) {
  return name == kRocAuc || name == kAveragePrecision;
}

// Whether less is better. All other metrics are fractions, of which more is better.
inline bool IsError(std::string_view name) { return name == kRmse || name == kMae; }

}  // namespace cleave::metric
