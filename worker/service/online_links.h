#pragma once

#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "cleave/v1/worker.pb.h"
#include "worker/service/recommending.h"

namespace cleave {

// What a serving worker keeps to answer LinkQuerys: every vertex's embedding, and for the edge
// types that it has recommended, their edges and their destinations' ids. One thread at a time uses
// it.
class OnlineLinks {
 public:
  // Computes the given vertices, which ascend, and hands over their embeddings.
  using Compute = std::function<void(std::span<const int32_t>, const TakeRows&)>;

  // The device and the collectives, which are of one worker, must outlive it.
  OnlineLinks(const v1::Assignment& assignment, Device& device, Collectives& alone, Model& model,
              const Compute& compute, const std::stop_token& stop);

  // Throws std::invalid_argument if the query does not fit the graph.
  v1::LinkAnswer Answer(const v1::Assignment& assignment, const v1::LinkQuery& query,
                        const std::stop_token& stop);

 private:
  // Turns stable ids within a type into numbers through all types.
  std::vector<int32_t> Numbered(std::span<const int32_t> vertices, int type) const;
  // These two read from the store at their first call for a type.
  const KnownLinks& KnownOf(const v1::Assignment& assignment, int edge_type,
                            const std::stop_token& stop);
  const std::vector<std::string>& IdsOf(const v1::Assignment& assignment, int vertex_type,
                                        const std::stop_token& stop);

  Recommender recommender_;
  std::map<int, KnownLinks> known_;
  std::map<int, std::vector<std::string>> ids_;
};

}  // namespace cleave
