#include "server/scheduler.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "server/natural_order.h"

namespace cleave {
namespace {

bool IsComplete(const PairState& pair) { return pair.has_worker && pair.has_sampler; }

std::string DescribeShortage(int wanted, size_t free, const std::vector<PairState>& pairs) {
  std::string text =
      absl::StrCat("waiting for ", wanted, wanted == 1 ? " worker: " : " workers: ", free,
                   " free of ", std::ranges::count_if(pairs, IsComplete), " registered");
  const auto half = std::ranges::find_if_not(pairs, IsComplete);
  if (half != pairs.end()) {
    absl::StrAppend(&text, "; pair ", half->name, " has no ",
                    half->has_worker ? "sampler" : "worker");
  }
  return text;
}

}  // namespace

std::vector<Action> Schedule(const ClusterSnapshot& cluster) {
  std::vector<PairState> pairs = cluster.pairs;
  std::ranges::sort(pairs, NaturalLess, &PairState::name);
  std::vector<std::string> idle;
  for (const PairState& pair : pairs) {
    if (IsComplete(pair) && !pair.busy) idle.push_back(pair.name);
  }

  std::span<const std::string> free = idle;
  const QueuedJob* first_waiting = nullptr;
  std::vector<Action> actions;
  for (const QueuedJob& job : cluster.queue) {
    Action& action = actions.emplace_back();
    action.job_id = job.id;
    const int fewest = job.workers - job.dispensable;
    if (cluster.missing_shard == 0) {
      action.waiting_for = "waiting for a store";
    } else if (cluster.missing_shard) {
      action.waiting_for = absl::StrCat("waiting for store shard ", *cluster.missing_shard);
    } else if (first_waiting != nullptr) {
      action.waiting_for = "waiting behind " + first_waiting->id;
    } else if (std::ssize(free) < fewest) {
      action.waiting_for = DescribeShortage(fewest, free.size(), pairs);
      first_waiting = &job;
    } else if (job.paused) {
      action.waiting_for = "waiting to start again";
      first_waiting = &job;
    } else {
      const size_t count = std::min<size_t>(job.workers, free.size());
      action.pairs.assign(free.begin(), free.begin() + count);
      free = free.subspan(count);
    }
  }
  return actions;
}

bool CouldRun(const ClusterSnapshot& cluster, int workers) {
  return !cluster.missing_shard && std::ranges::count_if(cluster.pairs, IsComplete) >= workers;
}

}  // namespace cleave
