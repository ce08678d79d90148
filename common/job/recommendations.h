#pragma once

// What a request for scores or recommendations means on a dataset: `infer.recommend` in a job, or a
// call of LinkService.

#include <cstdint>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "cleave/v1/dataset.pb.h"
#include "cleave/v1/job.pb.h"

namespace cleave {

inline constexpr int32_t kDefaultTop = 10;
inline constexpr int32_t kMaxTop = 10000;
// The limits on one call of LinkService.
inline constexpr int kMaxPairsInCall = 1 << 16;
inline constexpr int kMaxSourcesInCall = 1024;
inline constexpr int kMaxRecommendationsInCall = 1 << 18;

inline bool Recommends(const v1::JobConfig& config) { return config.infer().has_recommend(); }

// Fills in the defaults of `infer.recommend`, and checks what needs no dataset.
absl::Status CompleteRecommend(v1::JobConfig& config);

// An edge type that a model predicts, and its sources' vertex type.
struct LinkTypeName {
  std::string_view name;
  std::string_view from;
};

// The index of the one type that fits `wanted`, either of whose names may be empty to match any. If
// both are, added reverse types are not considered. INVALID_ARGUMENT if none or several fit.
absl::StatusOr<size_t> ChooseLinkType(std::span<const LinkTypeName> types, LinkTypeName wanted);
// The same among the types that a job predicts, as an index into the dataset's edge types.
absl::StatusOr<int> FindLinkType(const v1::JobConfig& config, const v1::Dataset& dataset,
                                 LinkTypeName wanted);

// These three take a complete job that recommends.

absl::StatusOr<int> RecommendedType(const v1::JobConfig& config, const v1::Dataset& dataset);
// Describes its results, which have a row for each source.
absl::StatusOr<v1::Classes> RecommendationOutputs(const v1::JobConfig& config,
                                                  const v1::Dataset& dataset);
// Of such a row, in 4-byte values: a score and a vertex for each rank.
inline int64_t RecommendationWidth(const v1::JobConfig& config) {
  return 2 * int64_t{config.infer().recommend().top()};
}

}  // namespace cleave
