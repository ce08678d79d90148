#include "server/scheduler.h"

#include <algorithm>
#include <map>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/job/byte_size.h"
#include "server/natural_order.h"

namespace cleave {
namespace {

bool IsComplete(const PairState& pair) { return pair.has_worker && pair.has_sampler; }

bool IsAmong(const PairState& pair, const std::vector<std::string>& names) {
  return std::ranges::find(names, pair.name) != names.end();
}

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

bool Suits(const PairState& pair, int64_t memory_bytes, const std::vector<std::string>& modules) {
  return IsComplete(pair) && pair.memory_bytes >= memory_bytes &&
         AllowsAll(pair.allowed_modules, modules);
}

int64_t CountSuitable(const std::vector<PairState>& pairs, int64_t memory_bytes,
                      const std::vector<std::string>& modules) {
  return std::ranges::count_if(
      pairs, [&](const PairState& pair) { return Suits(pair, memory_bytes, modules); });
}

// What to add to DescribeShortage if some of the registered pairs are of no use to the job.
std::string DescribeUnsuitable(const QueuedJob& job, const std::vector<PairState>& pairs) {
  const int64_t allowing = CountSuitable(pairs, 0, job.modules);
  const int64_t suitable = CountSuitable(pairs, job.memory_bytes, job.modules);
  std::string text;
  if (allowing < CountSuitable(pairs, 0, {})) {
    absl::StrAppend(&text, ", of which ", allowing, allowing == 1 ? " allows " : " allow ",
                    absl::StrJoin(job.modules, " and "), " (--allow-module)");
  }
  if (suitable < allowing) {
    absl::StrAppend(&text, ", of which ", suitable, " can give it ",
                    FormatByteSize(job.memory_bytes));
  }
  return text;
}

// The pairs that are being kept for waiting jobs, which later jobs may not take.
class Reservations {
 public:
  explicit Reservations(std::vector<PairState>& pairs) : pairs_(pairs) {}

  // Keeps for a job every pair that allows its modules, and that no earlier job has reserved.
  void Reserve(const QueuedJob& job) {
    if (first_ == nullptr) first_ = &job;
    for (const PairState& pair : pairs_) {
      if (AllowsAll(pair.allowed_modules, job.modules)) holders_.try_emplace(&pair, &job);
    }
  }

  // If no pair is left for later jobs, the first job that waits. Otherwise null.
  const QueuedJob* HolderOfAll() const {
    return holders_.size() == pairs_.size() ? first_ : nullptr;
  }

  // A job that has reserved a pair which `job` could use, or null.
  const QueuedJob* InTheWayOf(const QueuedJob& job) const {
    for (const auto& [pair, holder] : holders_) {
      if (Suits(*pair, job.memory_bytes, job.modules)) return holder;
    }
    return nullptr;
  }

  std::vector<PairState*> FreeFor(const QueuedJob& job) const {
    std::vector<PairState*> free;
    for (PairState& pair : pairs_) {
      if (pair.busy || holders_.contains(&pair)) continue;
      if (!job.only_pairs.empty() && !IsAmong(pair, job.only_pairs)) continue;
      if (Suits(pair, job.memory_bytes, job.modules)) free.push_back(&pair);
    }
    return free;
  }

  // Whether giving the pair to a running job could delay the one that has reserved it. It cannot if
  // that one has to wait for the running job's end anyway, which then comes sooner.
  bool IsNeededBeforeEndOf(const ShrunkJob& running, const PairState& pair) const {
    const auto found = holders_.find(&pair);
    if (found == holders_.end()) return false;
    const QueuedJob& holder = *found->second;
    const auto could_have = [&](const PairState& other) {
      return Suits(other, holder.memory_bytes, holder.modules) && !IsAmong(other, running.pairs);
    };
    return holder.recovering || std::ranges::count_if(pairs_, could_have) >= holder.workers;
  }

 private:
  std::vector<PairState>& pairs_;
  std::map<const PairState*, const QueuedJob*> holders_;
  const QueuedJob* first_ = nullptr;
};

bool HasAccelerator(const PairState* pair) { return !pair->accelerator_host.empty(); }

// The pairs that have accelerators, in a list for each host, in the order of each host's first.
std::vector<std::vector<PairState*>> AcceleratorsByHost(std::span<PairState* const> pairs) {
  std::vector<std::vector<PairState*>> hosts;
  std::map<std::string, size_t> index_of;
  for (PairState* pair : pairs) {
    if (!HasAccelerator(pair)) continue;
    const auto [entry, is_new] = index_of.try_emplace(pair->accelerator_host, hosts.size());
    if (is_new) hosts.emplace_back();
    hosts[entry->second].push_back(pair);
  }
  return hosts;
}

// Up to `wanted` of the free pairs, by rank. A host's pairs get consecutive ranks, as a replica's
// have, so that its all-to-alls can stay within the host.
std::vector<PairState*> TakePairs(std::span<PairState* const> free, size_t wanted) {
  const std::span first = free.first(std::min(wanted, free.size()));
  // CPU workers gain little from sharing a host, and would have to share its memory.
  if (!std::ranges::all_of(first, HasAccelerator)) return {first.begin(), first.end()};
  std::vector<std::vector<PairState*>> hosts = AcceleratorsByHost(free);
  std::vector<PairState*> taken;
  while (taken.size() < first.size()) {
    const auto usable = [&](const std::vector<PairState*>& host) {
      return std::min(host.size(), first.size() - taken.size());
    };
    // The first host that has all that are still wanted, or else the one that has the most.
    const auto host = std::ranges::max_element(hosts, {}, usable);
    const std::span pairs = std::span(*host).first(usable(*host));
    taken.insert(taken.end(), pairs.begin(), pairs.end());
    hosts.erase(host);
  }
  return taken;
}

std::vector<PairState> InNaturalOrder(std::vector<PairState> pairs) {
  std::ranges::sort(pairs, NaturalLess, &PairState::name);
  return pairs;
}

// Marks the pairs that jobs take as busy, through `reservations`, which is over `pairs`.
std::vector<Action> ServeQueue(const ClusterSnapshot& cluster, const std::vector<PairState>& pairs,
                               Reservations& reservations) {
  std::vector<Action> actions;
  for (const QueuedJob& job : cluster.queue) {
    Action& action = actions.emplace_back();
    action.job_id = job.id;
    if (cluster.missing_shard == 0) {
      action.waiting_for = "waiting for a store";
      continue;
    }
    if (cluster.missing_shard) {
      action.waiting_for = absl::StrCat("waiting for store shard ", *cluster.missing_shard);
      continue;
    }
    if (const QueuedJob* holder = reservations.HolderOfAll()) {
      action.waiting_for = "waiting behind " + holder->id;
      continue;
    }
    const int fewest = job.workers - job.dispensable;
    const std::vector<PairState*> free = reservations.FreeFor(job);
    if (std::ssize(free) < fewest) {
      const QueuedJob* ahead = reservations.InTheWayOf(job);
      action.waiting_for = ahead != nullptr ? "waiting behind " + ahead->id
                                            : DescribeShortage(fewest, free.size(), pairs) +
                                                  DescribeUnsuitable(job, pairs);
      const int least = std::min(fewest, job.workers - job.soon_dispensable);
      if (least <= CountSuitable(pairs, job.memory_bytes, job.modules) || cluster.is_growing) {
        reservations.Reserve(job);
      }
    } else if (job.paused) {
      action.waiting_for = "waiting to start again";
      reservations.Reserve(job);
    } else {
      for (PairState* pair : TakePairs(free, job.workers)) {
        pair->busy = true;
        action.pairs.push_back(pair->name);
      }
    }
  }
  return actions;
}

std::vector<PairState*> SparesFor(const ShrunkJob& job, std::vector<PairState>& pairs,
                                  const Reservations& reservations) {
  const bool takes_cpus = std::ranges::any_of(pairs, [&](const PairState& pair) {
    return IsAmong(pair, job.pairs) && !HasAccelerator(&pair);
  });
  std::vector<PairState*> spares;
  for (PairState& pair : pairs) {
    if (pair.busy || pair.steady_seconds < job.steady_seconds) continue;
    if (!Suits(pair, job.memory_bytes, job.modules) || IsAmong(pair, job.declined)) continue;
    if (!takes_cpus && !HasAccelerator(&pair)) continue;
    if (!reservations.IsNeededBeforeEndOf(job, pair)) spares.push_back(&pair);
  }
  return spares;
}

}  // namespace

std::vector<Action> Schedule(const ClusterSnapshot& cluster) {
  std::vector<PairState> pairs = InNaturalOrder(cluster.pairs);
  Reservations reservations(pairs);
  return ServeQueue(cluster, pairs, reservations);
}

std::vector<Action> Regrow(const ClusterSnapshot& cluster, const std::vector<ShrunkJob>& jobs) {
  if (cluster.missing_shard) return {};
  std::vector<PairState> pairs = InNaturalOrder(cluster.pairs);
  Reservations reservations(pairs);
  ServeQueue(cluster, pairs, reservations);
  std::vector<Action> actions;
  for (const ShrunkJob& job : jobs) {
    const std::vector<PairState*> spares = SparesFor(job, pairs, reservations);
    const auto too_large =
        std::ranges::upper_bound(job.sizes, static_cast<int>(job.pairs.size() + spares.size()));
    if (too_large == job.sizes.begin()) continue;
    Action& action = actions.emplace_back(Action{job.id, job.pairs, ""});
    for (PairState* pair : TakePairs(spares, *std::prev(too_large) - job.pairs.size())) {
      pair->busy = true;
      action.pairs.push_back(pair->name);
    }
  }
  return actions;
}

bool CouldRun(const ClusterSnapshot& cluster, int workers, int64_t memory_bytes,
              const std::vector<std::string>& modules) {
  return !cluster.missing_shard && CountSuitable(cluster.pairs, memory_bytes, modules) >= workers;
}

}  // namespace cleave
