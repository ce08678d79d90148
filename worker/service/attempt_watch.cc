#include "worker/service/attempt_watch.h"

#include "common/graph/stopwatch.h"
#include "common/graph/waiting.h"
#include "common/rpc/attempt_calls.h"
#include "common/rpc/channel.h"
#include "worker/service/remote_peers.h"

namespace cleave {
namespace {

// Peers are probed after this long without progress.
constexpr double kStallSeconds = 5;
// Longer than a lease, so that the coordinator is the first to name a frozen peer.
constexpr double kProbeSeconds = 15;

// How long each wait lasts before its thread looks again at why it is waiting.
constexpr std::chrono::milliseconds kConnectSlice{100};
constexpr std::chrono::milliseconds kStallCheckInterval{500};
constexpr std::chrono::seconds kSuspensionPoll{10};
constexpr std::chrono::seconds kCoordinatorRetryPause{1};

bool IsOutOfReach(const v1::Peer& peer, const std::stop_token& stop) {
  const auto channel = Connect(peer.address());
  for (const Stopwatch waited; waited.seconds() < kProbeSeconds;) {
    const auto slice = std::chrono::system_clock::now() + kConnectSlice;
    if (stop.stop_requested() || channel->WaitForConnected(slice)) return false;
  }
  return true;
}

}  // namespace

AttemptWatch::AttemptWatch(const v1::Assignment& assignment, const std::string& coordinator,
                           const std::stop_token& call)
    : assignment_(assignment), on_call_stopped_(call, [this] { attempt_.request_stop(); }) {
  if (assignment.rank() == 0) {
    listener_ = std::jthread(std::bind_front(&AttemptWatch::AwaitSuspension, this), coordinator);
  }
  if (assignment.workers_size() > 1) {
    prober_ = std::jthread(std::bind_front(&AttemptWatch::ProbeWhenStalled, this));
  }
}

void AttemptWatch::CheckPeers() {
  const v1::Peer* peer = unreachable_;
  if (peer != nullptr) throw Aborted("cannot reach " + peer->name() + " (" + peer->address() + ")");
}

void AttemptWatch::AwaitSuspension(const std::stop_token& stop, const std::string& coordinator) {
  const auto keys = ConnectToRendezvous(coordinator, assignment_.attempt(), stop);
  do {
    try {
      suspension_wanted_ = keys->Get(kSuspendKey, kSuspensionPoll).has_value();
    } catch (const std::exception&) {
      // If the coordinator is gone for good, the call that it made will end.
      SleepUnlessStopped(kCoordinatorRetryPause, stop);
    }
  } while (!suspension_wanted_ && !stop.stop_requested());
}

void AttemptWatch::ProbeWhenStalled(const std::stop_token& stop) {
  for (Stopwatch stalled; SleepUnlessStopped(kStallCheckInterval, stop);) {
    if (progressed_.exchange(false)) stalled.Restart();
    if (stalled.seconds() < kStallSeconds) continue;
    stalled.Restart();
    for (int rank = 0; rank < assignment_.workers_size() && !progressed_; ++rank) {
      if (rank == assignment_.rank() || !IsOutOfReach(assignment_.workers(rank), stop)) continue;
      unreachable_ = &assignment_.workers(rank);
      attempt_.request_stop();
      return;
    }
  }
}

}  // namespace cleave
