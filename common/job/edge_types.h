#pragma once

// Tables with an entry for each of a dataset's edge types. A knowledge graph may have tens of
// thousands, so each table is made in one pass: keep it rather than asking again for each type.

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "cleave/v1/dataset.pb.h"
#include "cleave/v1/job.pb.h"

namespace cleave {

// The stored reverse of each, or -1. An undirected type "a" and the "rev_a" that the import added
// reverse each other. Unnamed types are matched by their ends.
std::vector<int> ReverseTypes(const v1::Dataset& dataset);

// Whether `type`, whose stored reverse is `reverse`, is the one of the two that the import added.
bool IsAddedReverse(const v1::Dataset& dataset, int type, int reverse);

// The fanout of each at `hop`, which counts from the targets outward.
std::vector<int32_t> FanoutsAt(const v1::SamplerConfig& sampler, const v1::Dataset& dataset,
                               int hop);

// These point into `dataset`.
absl::flat_hash_set<std::string_view> EdgeTypeNames(const v1::Dataset& dataset);

}  // namespace cleave
