#pragma once

#include <compare>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <stop_token>
#include <vector>

#include "common/graph/batch.h"

namespace cleave {

// Names one round of an attempt's exchange.
struct FrontierKey {
  // In place of a layer: the round carries a batch's training edges, and no rows.
  static constexpr int kTargetEdges = -1;

  BatchKind kind;
  int64_t batch;  // Its number among those of its kind.
  int layer;

  auto operator<=>(const FrontierKey&) const = default;
};

// An all-to-all among the samplers of one replica, by which each tells the others which of their
// rows it has sampled as sources. Rounds with different keys may overlap. Thread-safe.
class FrontierExchange {
 public:
  using RowsByPart = std::vector<std::vector<int32_t>>;
  // Has each other part Receive its entry of `wanted`, even an empty one. Throws if one cannot.
  using Send = std::function<void(const FrontierKey& key, const RowsByPart& wanted,
                                  const std::stop_token& stop)>;

  FrontierExchange(int parts, Send send);

  // Takes what a peer wants from this part, or the next portion of it if there is `more`. Never
  // waits.
  void Receive(const FrontierKey& key, int from_part, std::span<const int32_t> rows, bool more);

  // Sends what this part wants from each other part, and returns what each wants from it.
  // Blocks until all have been heard from, and throws Aborted once `stop` is requested.
  RowsByPart Exchange(const FrontierKey& key, const RowsByPart& wanted,
                      const std::stop_token& stop);

 private:
  struct Round {
    RowsByPart rows;
    int complete = 0;
  };

  const int parts_;
  const Send send_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<FrontierKey, Round> rounds_;
};

}  // namespace cleave
