#pragma once

// What the coordinator knows of how fast workers exchange rows. Two GPUs may be joined by NVLink or
// by TCP, so it has them measure that before it weighs exchanges against computing.

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/attempt_plan.h"

namespace cleave {

// The sets of the plan's workers whose interconnect its mode or its shares depend on: all of them,
// and those that could use NCCL if the rest were left out. There are none for CPU workers alone,
// whose plans do not depend on timing unless their shares do.
std::vector<std::vector<v1::Daemon>> WorkersToMeasure(const AttemptPlan& plan);

// Whether it was measured, or tried, on exactly these processes.
bool IsOfWorkers(const v1::Interconnect& interconnect, std::span<const v1::Daemon> workers);

// What a job should plan with on these workers. `earlier` is what it planned with on others, or is
// empty. Each of its figures stands unless the new one is clearly different, so that neither noise
// nor a failure to measure changes a recovered job's mode.
v1::Interconnect UpdateInterconnect(const v1::Interconnect& earlier,
                                    std::span<const v1::Daemon> workers,
                                    const absl::StatusOr<ExchangeRates>& measured);

// The defaults, if it could not be measured.
ExchangeRates ExchangeRatesOf(const v1::Interconnect& interconnect);

// For people.
std::string DescribeInterconnect(const v1::Interconnect& interconnect);

// The latest measurements, by set of worker processes. A worker that restarts may be on another
// machine, and is another process. Not thread-safe.
class InterconnectCache {
 public:
  std::optional<ExchangeRates> Find(std::span<const v1::Daemon> workers) const;
  // INTERNAL, keeping nothing, unless both figures are positive and finite.
  absl::Status Add(std::span<const v1::Daemon> workers, const ExchangeRates& measured);

 private:
  std::deque<v1::Interconnect> latest_;  // Oldest first.
};

}  // namespace cleave
