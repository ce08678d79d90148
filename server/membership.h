#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/membership.pb.h"
#include "server/wait.h"

namespace cleave {

inline constexpr std::chrono::seconds kLeaseDuration{10};
inline constexpr std::chrono::seconds kSilentAfter{3};

// "store", "sampler" or "worker".
std::string RoleName(v1::Role role);

// "worker-0 (10.0.0.7:4242)".
std::string NameAndAddress(const v1::Daemon& daemon);

// The daemons that hold leases, by the rules of MembershipService. The caller supplies the time.
// Not thread-safe.
class Membership {
 public:
  struct Renewal {
    bool joined = false;
    std::optional<v1::Daemon> replaced;  // The instance that was at the same address.
  };

  // A refusal changes nothing.
  absl::StatusOr<Renewal> Renew(const v1::Daemon& daemon, Clock::time_point now);
  // These two return what they dropped.
  std::optional<v1::Daemon> Release(const std::string& instance, v1::Role role);
  std::vector<v1::Daemon> Expire(Clock::time_point now);
  // Makes up for a time in which no renewal could have been heard.
  void RenewAll(Clock::time_point now);

  // By role and then name.
  std::vector<v1::Daemon> List() const;
  // The same, without the workers that are kept for serving, and their samplers.
  std::vector<v1::Daemon> ForJobs() const;
  // Whether a listed daemon has missed a few renewals, though its lease still lasts.
  bool IsSilent(const v1::Daemon& daemon, Clock::time_point now) const;
  // For how long it has held its lease without falling silent.
  double SteadySeconds(const v1::Daemon& daemon, Clock::time_point now) const;
  // Shard 0. For these two, a shard that is shutting down has gone.
  std::optional<v1::Daemon> Store() const { return Shard(0); }
  std::optional<int> MissingShard() const;
  // A missing shard that jobs must wait for. With two copies, they can do without one but shard 0.
  std::optional<int> AwaitedShard() const;

 private:
  struct Lease {
    v1::Daemon daemon;
    Clock::time_point expiry;
    Clock::time_point steady_since;
  };

  std::optional<v1::Daemon> Shard(int shard) const;

  std::map<std::pair<v1::Role, std::string>, Lease> leases_;  // By role and instance.
};

}  // namespace cleave
