#pragma once

#include <functional>
#include <stop_token>

#include "cleave/v1/sampler.pb.h"

namespace cleave {

// Serves SamplerService.ComputeLayout: reads the graph, partitions and orders it with partition/,
// stores the layout, and passes the report and any exported rows to `send`. Failures throw.
void ComputeLayout(const v1::ComputeLayoutRequest& request, int threads,
                   const std::stop_token& stop,
                   const std::function<void(const v1::ComputeLayoutResponse&)>& send);

}  // namespace cleave
