#pragma once

// Which queued jobs start, which running ones grow, and on which workers. These are pure functions
// of a snapshot.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/python_options.h"

namespace cleave {

// A worker and its sampler, which a job takes together.
struct PairState {
  std::string name;
  bool has_worker = false;
  bool has_sampler = false;
  bool busy = false;
  int64_t memory_bytes = 0;  // What its worker can give a job.
  // The machine or pod of a worker that has an accelerator. Empty for a CPU worker.
  std::string accelerator_host = {};
  std::vector<std::string> allowed_modules = {};  // Its worker's, as AllowsModule takes them.
  double steady_seconds = 0;  // For how long both its daemons have renewed their leases on time.
};

struct QueuedJob {
  std::string id;
  int workers = 1;
  int dispensable = 0;       // How many of those it would start without.
  bool paused = false;       // It keeps its place, but cannot start yet.
  int soon_dispensable = 0;  // How many it will do without, once it has waited for replacements.
  int64_t memory_bytes = 0;  // The least that it needs of each worker, if that is known.
  std::vector<std::string> modules = {};  // Each of its workers must allow them all.
  bool recovering = false;
  std::vector<std::string> only_pairs = {};  // Unless this is empty, it takes no others.
};

// A running job that has fewer workers than it asked for.
struct ShrunkJob {
  std::string id;
  std::vector<std::string> pairs;
  std::vector<int> sizes;     // The numbers of pairs that it would restart for, ascending.
  double steady_seconds = 0;  // The least that it accepts of another pair.
  // These two are as in QueuedJob.
  int64_t memory_bytes = 0;
  std::vector<std::string> modules = {};
  std::vector<std::string> declined = {};  // Pairs that it does not want.
};

struct ClusterSnapshot {
  std::optional<int> missing_shard;  // The first shard of the store that is not registered.
  std::vector<PairState> pairs;      // In any order.
  std::vector<QueuedJob> queue;      // Jobs that are recovering, then those that are queued.
  bool is_growing = false;           // A daemon has just registered, so more pairs may be about to.
};

// What to do with a queued job: start it on `pairs`, or if there are none, let it wait.
struct Action {
  std::string job_id;
  std::vector<std::string> pairs;  // By rank.
  std::string waiting_for;         // For people.
};

// An action for each queued job, in the queue's order. First come, first served: jobs start side by
// side while free pairs last, and none overtakes one that waits for busy pairs, so a large job
// cannot starve. Later jobs may still take the pairs that do not allow its modules. One that needs
// more pairs than are registered is passed, and keeps its place.
//
// Pairs are taken in the natural order of their names, skipping those that have too little memory
// for the job or do not allow its modules. If all of those have accelerators, the job instead gets
// free accelerators on as few hosts as will do, since rows cross NVLink or PCIe far faster than a
// network.
std::vector<Action> Schedule(const ClusterSnapshot& cluster);

// An action for each of `jobs` that should grow, with all the pairs that it will then have. Earlier
// ones choose first, and the queue before them all: a job takes only pairs that no waiting job
// could start on any sooner. A job on accelerators takes only accelerators.
std::vector<Action> Regrow(const ClusterSnapshot& cluster, const std::vector<ShrunkJob>& jobs);

// Whether a job of so many workers could start if no other job were in its way.
bool CouldRun(const ClusterSnapshot& cluster, int workers, int64_t memory_bytes = 0,
              const std::vector<std::string>& modules = {});

// `allowed` is a worker's list.
bool AllowsAll(const auto& allowed, const std::vector<std::string>& modules) {
  return std::ranges::all_of(modules,
                             [&](const std::string& name) { return AllowsModule(allowed, name); });
}

}  // namespace cleave
