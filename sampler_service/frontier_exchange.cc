#include "sampler_service/frontier_exchange.h"

#include <utility>

#include "common/graph/waiting.h"

namespace cleave {

FrontierExchange::FrontierExchange(int parts, Send send) : parts_(parts), send_(std::move(send)) {}

void FrontierExchange::Receive(const FrontierKey& key, int from_part, std::span<const int32_t> rows,
                               bool more) {
  const std::scoped_lock lock(mutex_);
  Round& round = rounds_[key];
  round.rows.resize(parts_);
  std::vector<int32_t>& received = round.rows.at(from_part);
  received.insert(received.end(), rows.begin(), rows.end());
  if (!more && ++round.complete == parts_ - 1) changed_.notify_all();
}

FrontierExchange::RowsByPart FrontierExchange::Exchange(const FrontierKey& key,
                                                        const RowsByPart& wanted,
                                                        const std::stop_token& stop) {
  if (parts_ == 1) return RowsByPart(1);
  send_(key, wanted, stop);
  std::unique_lock lock(mutex_);
  const Round& round = rounds_[key];
  const auto wait = [&] {
    Await(changed_, lock, stop, "the other samplers", [&] { return round.complete == parts_ - 1; });
  };
  if (key.kind == BatchKind::kTraining || IsChunked(key.kind)) {
    AwaitAhead(wait);
  } else {
    wait();
  }
  return std::move(rounds_.extract(key).mapped().rows);
}

}  // namespace cleave
