#pragma once

#include <optional>

#include "server/coordinator.h"
#include "server/relay.h"

namespace cleave {

// Tells whether a failed call should be made again because a shard of the store went away during
// it. The call's status cannot say: a worker that was reading from the store fails in its place,
// and a restarted store no longer knows the call's preview. For the thread that serves one call.
class StoreOutage {
 public:
  // Make it just before the first try. The references must outlive it.
  StoreOutage(const Coordinator& coordinator, DaemonChannels& channels)
      : coordinator_(coordinator), channels_(channels) {}

  // After a failed try: whether the store was away at some time since that try began, and is now
  // back. All calls together wait for it for up to ten seconds.
  bool HasPassed(const Abandoned& abandoned);

 private:
  bool EveryShardAnswers();

  const Coordinator& coordinator_;
  DaemonChannels& channels_;
  Clock::time_point tried_at_ = Clock::now();
  std::optional<Clock::time_point> deadline_;
};

}  // namespace cleave
