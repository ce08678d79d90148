#pragma once

// How a batch travels from a sampler in a process of its own to its worker: a header with the
// sizes, and then the bytes of its arrays end to end, in messages of at most kChunkBytes.

#include <functional>

#include "cleave/v1/sampler.pb.h"
#include "common/graph/batch.h"

namespace cleave {

// Calls `write` at least once. The batch may be on any device.
void WriteBatch(const Batch& batch,
                const std::function<void(const v1::StreamBatchesResponse&)>& write);

// Fills `batch`, which must have a fragment for each layer, and may be on another device than the
// sender's. `read` must throw at the stream's end.
void ReadBatch(const std::function<void(v1::StreamBatchesResponse&)>& read, Batch& batch);

}  // namespace cleave
