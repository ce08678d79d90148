#include "server/store_outage.h"

#include <algorithm>
#include <thread>
#include <utility>
#include <vector>

#include "grpc/health/v1/health.grpc.pb.h"

namespace cleave {
namespace {

constexpr std::chrono::seconds kOutageWait{10};
constexpr std::chrono::seconds kOutageProbeLimit{2};
constexpr std::chrono::milliseconds kOutagePoll{100};

}  // namespace

bool StoreOutage::HasPassed(const Abandoned& abandoned) {
  if (!deadline_) deadline_ = Clock::now() + kOutageWait;
  for (bool was_away = false; Clock::now() < *deadline_ && !abandoned(); was_away = true) {
    if (EveryShardAnswers()) {
      const Clock::time_point began = std::exchange(tried_at_, Clock::now());
      return was_away || coordinator_.StoreJoinedSince(began);
    }
    std::this_thread::sleep_for(kOutagePoll);
  }
  return false;
}

// A killed shard keeps its lease for a while, so each one is asked.
bool StoreOutage::EveryShardAnswers() {
  std::vector<v1::Daemon> shards = coordinator_.Daemons();
  std::erase_if(shards, [](const v1::Daemon& daemon) {
    return daemon.role() != v1::ROLE_STORE || daemon.draining();
  });
  const auto first = std::ranges::find(shards, 0, &v1::Daemon::shard);
  if (first == shards.end()) return false;
  // With two copies, reads can do without one shard that has left.
  if (std::ssize(shards) < first->shards() - (first->copies() > 1 ? 1 : 0)) return false;
  return std::ranges::all_of(shards, [&](const v1::Daemon& shard) {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + kOutageProbeLimit);
    grpc::health::v1::HealthCheckResponse health;
    return grpc::health::v1::Health::Stub(channels_.To(shard)).Check(&context, {}, &health).ok();
  });
}

}  // namespace cleave
