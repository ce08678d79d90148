#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "graph_store/scratch/spool.h"
#include "graph_store/stream.h"

namespace cleave::store {

// `rows` holds rows of one size, and `keys` a different number for each. Gives the sink their bytes
// by ascending key, in pieces of any size. Throws as a spool does.
absl::Status ReadRowsByKey(Spool rows, std::span<const uint32_t> keys, const ScratchDisk& disk,
                           int64_t memory_bytes, Sink<std::string_view> sink);

}  // namespace cleave::store
