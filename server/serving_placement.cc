#include "server/serving_placement.h"

#include <algorithm>
#include <tuple>

#include "server/membership.h"

namespace cleave {
namespace {

// What is known of pairs that have left is dropped after this long.
constexpr std::chrono::hours kUseForgottenAfter{24};

}  // namespace

const IdlePair& ServingPlacement::Choose(std::span<const IdlePair> pairs, const std::string& model,
                                         Clock::time_point now) const {
  enum class Readiness { kHasIt, kSpare, kHasItButBusy, kMustGiveWay };
  const auto readiness = [&](const IdlePair& pair, const Use& use) {
    if (use.model == model) return use.calls == 0 ? Readiness::kHasIt : Readiness::kHasItButBusy;
    const bool unused = use.calls == 0 && (use.model.empty() || use.latest + kUnusedAfter <= now);
    return unused && pair.worker.serve_only() ? Readiness::kSpare : Readiness::kMustGiveWay;
  };
  return *std::ranges::min_element(pairs, {}, [&](const IdlePair& pair) {
    const Use& use = UseOf(pair);
    // Of several suspects, the one whose failure is oldest gets the next try.
    const Clock::time_point failed = std::max(use.suspect_until, now);
    return std::tuple(pair.silent, failed, !pair.worker.serve_only(), readiness(pair, use),
                      use.calls, use.latest);
  });
}

bool ServingPlacement::IsSuspect(const IdlePair& pair, Clock::time_point now) const {
  return pair.silent || now < UseOf(pair).suspect_until;
}

void ServingPlacement::Begin(const IdlePair& pair, const std::string& model,
                             Clock::time_point now) {
  std::erase_if(uses_, [now](const auto& entry) {
    return entry.second.calls == 0 && entry.second.latest + kUseForgottenAfter < now;
  });
  Use& use = uses_[pair.Identity()];
  if (!model.empty()) use.model = model;
  ++use.calls;
  use.latest = now;
}

void ServingPlacement::End(const IdlePair& pair, bool failed, Clock::time_point now) {
  Use& use = uses_.at(pair.Identity());
  --use.calls;
  use.suspect_until = failed ? now + kLeaseDuration : Clock::time_point::min();
}

const ServingPlacement::Use& ServingPlacement::UseOf(const IdlePair& pair) const {
  static const Use kNone;
  const auto found = uses_.find(pair.Identity());
  return found != uses_.end() ? found->second : kNone;
}

}  // namespace cleave
