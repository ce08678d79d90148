#pragma once

// How a batch travels from a sampler in a process of its own to its worker.

#include <functional>

#include "cleave/v1/sampler.pb.h"
#include "common/graph/batch.h"

namespace cleave {

void WriteBatch(const Batch& batch,
                const std::function<void(const v1::StreamBatchesResponse&)>& write);

// Fills `batch`, which has a fragment for each layer. `read` throws at the stream's end.
void ReadBatch(const std::function<void(v1::StreamBatchesResponse&)>& read, Batch& batch);

}  // namespace cleave
