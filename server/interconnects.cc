#include "server/interconnects.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "server/daemon_device.h"
#include "server/shares.h"

namespace cleave {
namespace {

std::vector<std::string> SortedInstances(std::span<const v1::Daemon> workers) {
  std::vector<std::string> instances(workers.size());
  std::ranges::transform(workers, instances.begin(), &v1::Daemon::instance);
  std::ranges::sort(instances);
  return instances;
}

// As many of the workers as can use NCCL together.
std::vector<v1::Daemon> NcclWorkers(std::span<const v1::Daemon> workers) {
  std::vector<v1::Daemon> chosen;
  for (const v1::Daemon& worker : workers) {
    chosen.push_back(worker);
    if (!CanUseNccl(chosen)) chosen.pop_back();
  }
  return chosen;
}

bool IsMeasured(const v1::Interconnect& interconnect) {
  return interconnect.bytes_per_second() > 0;
}

// Kinds of interconnect differ by more than this factor, and two timings of one mostly by less.
double EarlierUnlessFarOff(double earlier, double now) {
  constexpr double kNoiseFactor = 2;
  return std::max(earlier, now) <= kNoiseFactor * std::min(earlier, now) ? earlier : now;
}

}  // namespace

std::vector<std::vector<v1::Daemon>> WorkersToMeasure(const AttemptPlan& plan) {
  if (plan.workers.size() < 2 || AllOnHosts(plan.workers)) return {};
  if (!Adapts(plan) && plan.config.parallel().mode() != "auto") return {};
  const std::vector<v1::Daemon> fewer = NcclWorkers(plan.workers);
  const bool may_gain_nccl = Adapts(plan) && fewer.size() > 1 && fewer.size() < plan.workers.size();
  if (may_gain_nccl) return {plan.workers, fewer};
  return {plan.workers};
}

bool IsOfWorkers(const v1::Interconnect& interconnect, std::span<const v1::Daemon> workers) {
  return std::ranges::equal(interconnect.instances(), SortedInstances(workers));
}

v1::Interconnect UpdateInterconnect(const v1::Interconnect& earlier,
                                    std::span<const v1::Daemon> workers,
                                    const absl::StatusOr<ExchangeRates>& measured) {
  v1::Interconnect updated = earlier;
  const std::vector<std::string> instances = SortedInstances(workers);
  updated.mutable_instances()->Assign(instances.begin(), instances.end());
  updated.set_nccl(CanUseNccl(workers));
  // Escaped, since a job with a string that is not UTF-8 could not be read back.
  updated.set_error(absl::CHexEscape(measured.status().message()));
  if (!measured.ok()) return updated;
  updated.set_bytes_per_second(
      EarlierUnlessFarOff(earlier.bytes_per_second(), measured->bytes_per_second));
  updated.set_latency_seconds(
      EarlierUnlessFarOff(earlier.latency_seconds(), measured->latency_seconds));
  return updated;
}

ExchangeRates ExchangeRatesOf(const v1::Interconnect& interconnect) {
  if (!IsMeasured(interconnect)) return {};
  return {interconnect.bytes_per_second(), interconnect.latency_seconds()};
}

std::string DescribeInterconnect(const v1::Interconnect& interconnect) {
  const ExchangeRates rates = ExchangeRatesOf(interconnect);
  const std::string figures =
      absl::StrFormat("%s between %d workers: %.3g GB/s and %.3g ms of latency",
                      interconnect.nccl() ? "NCCL" : "Gloo", interconnect.instances_size(),
                      rates.bytes_per_second / 1e9, rates.latency_seconds * 1e3);
  if (interconnect.error().empty() && IsMeasured(interconnect)) return figures + ", measured";
  return absl::StrCat(figures, IsMeasured(interconnect) ? ", as before" : ", assumed",
                      "; could not measure: ", interconnect.error());
}

std::optional<ExchangeRates> InterconnectCache::Find(std::span<const v1::Daemon> workers) const {
  const std::vector<std::string> instances = SortedInstances(workers);
  for (const v1::Interconnect& known : latest_) {
    if (std::ranges::equal(known.instances(), instances)) return ExchangeRatesOf(known);
  }
  return std::nullopt;
}

absl::Status InterconnectCache::Add(std::span<const v1::Daemon> workers,
                                    const ExchangeRates& measured) {
  constexpr size_t kSetsKept = 256;
  for (const double figure : {measured.bytes_per_second, measured.latency_seconds}) {
    if (!std::isfinite(figure) || figure <= 0) {
      return absl::InternalError(absl::StrCat("the workers gave a figure of ", figure));
    }
  }
  if (latest_.size() == kSetsKept) latest_.pop_front();
  latest_.push_back(UpdateInterconnect({}, workers, measured));
  return absl::OkStatus();
}

}  // namespace cleave
