#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>

#include "absl/status/statusor.h"
#include "cleave/v1/sampler.pb.h"

namespace cleave {

// Samples subgraphs on the CPU for clients that train their own models. It keeps the whole topology
// of the dataset that was last asked for: as stored, in time order, or both. Thread-safe.
class ClientSampling {
 public:
  using Write = std::function<void(const v1::DrawSubgraphsResponse&)>;

  // Streams the subgraphs through `write`. Returns what is wrong with the request. Other failures
  // throw.
  absl::Status Sample(const v1::DrawSubgraphsRequest& request, const Write& write,
                      const std::stop_token& stop);

  // Frees the graph that was kept for the next call, once those that use it have ended.
  void Release();

 private:
  class Graph;

  absl::StatusOr<std::shared_ptr<Graph>> Find(const v1::DrawSubgraphsRequest& request,
                                              const std::stop_token& stop);

  std::mutex mutex_;  // Never held for long, so that a job does not wait for a client's graph.
  std::shared_ptr<Graph> kept_;
};

}  // namespace cleave
