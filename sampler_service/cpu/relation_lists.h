#pragma once

#include <cstdint>
#include <span>

#include "common/graph/batch.h"
#include "sampler_service/relation_grouping.h"

namespace cleave {

// The CPU's FragmentBuilder::GroupByRelation. `frontier` starts with the rows of the fragment's
// destinations, and `types` has the type of each of its edges.
void GroupByRelationOnCpu(const RelationOptions& options, const GraphPart& graph,
                          std::span<const int32_t> frontier, std::span<int32_t> types,
                          Fragment& fragment);

}  // namespace cleave
