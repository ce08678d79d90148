#pragma once

// The keys of a report's metrics.

#include <charconv>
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
// These two are followed by K, which is from 1 to kMostRecommended.
inline constexpr std::string_view kRecallAt = "recall_at_";
inline constexpr std::string_view kNdcgAt = "ndcg_at_";
inline constexpr int kMostRecommended = 1000;

// The K of a metric that judges each user's top K, and 0 for any other name.
inline int TopCountOf(std::string_view name) {
  const std::string_view prefix = name.starts_with(kRecallAt) ? kRecallAt : kNdcgAt;
  if (!name.starts_with(prefix)) return 0;
  name.remove_prefix(prefix.size());
  int count = 0;
  const bool is_plain =
      !name.starts_with('0') && std::from_chars(name.begin(), name.end(), count).ptr == name.end();
  return is_plain && count > 0 && count <= kMostRecommended ? count : 0;
}

// Whether a metric judges how positives rank among negatives, and so is undefined without both.
inline bool IsOfRanking(std::string_view name) {
  return name == kRocAuc || name == kAveragePrecision;
}

// Whether less is better. All other metrics are fractions, of which more is better.
inline bool IsError(std::string_view name) { return name == kRmse || name == kMae; }

}  // namespace cleave::metric
