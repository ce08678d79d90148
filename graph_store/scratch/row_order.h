#pragma once

// An external sort of fixed-size rows, such as features that must go from file order into id order.

#include <cstdint>
#include <span>
#include <string_view>

#include "graph_store/scratch/spool.h"
#include "graph_store/stream.h"

namespace cleave::store {

// `rows` holds rows of equal size, and `keys` has a distinct number for each. Gives the sink their
// bytes by ascending key, in chunks that need not end where rows do. It uses about `memory_bytes`,
// and scratch files for the rest. Run it under CatchScratchErrors.
absl::Status ReadRowsByKey(Spool rows, std::span<const uint32_t> keys, const ScratchDisk& disk,
                           int64_t memory_bytes, Sink<std::string_view> sink);

}  // namespace cleave::store
