#include "server/membership.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "server/natural_order.h"

namespace cleave {
namespace {

absl::Status CheckDaemon(const v1::Daemon& daemon) {
  if (daemon.role() == v1::ROLE_UNSPECIFIED || !v1::Role_IsValid(daemon.role())) {
    return BadInput("daemon.role is ", daemon.role(), "; it must be a store, sampler or worker");
  }
  if (daemon.instance().empty()) return BadInput("daemon.instance is empty");
  if (daemon.address().empty()) return BadInput("daemon.address is empty");
  if (daemon.role() != v1::ROLE_STORE && daemon.pair().empty()) {
    return BadInput("daemon.pair is empty, but a ", RoleName(daemon.role()), " needs one");
  }
  return absl::OkStatus();
}

}  // namespace

std::string RoleName(v1::Role role) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::Role_Name(role), "ROLE_"));
}

std::string NameAndAddress(const v1::Daemon& daemon) {
  return absl::Utf8SafeCHexEscape(absl::StrCat(daemon.name(), " (", daemon.address(), ")"));
}

absl::StatusOr<Membership::Renewal> Membership::Renew(const v1::Daemon& daemon,
                                                      Clock::time_point now) {
  CLEAVE_RETURN_IF_ERROR(CheckDaemon(daemon));
  const std::pair key(daemon.role(), daemon.instance());
  if (const auto known = leases_.find(key); known != leases_.end()) {
    if (IsSilent(daemon, now)) known->second.steady_since = now;
    known->second.daemon.set_draining(daemon.draining());
    known->second.expiry = now + kLeaseDuration;
    return Renewal{};
  }
  Renewal renewal;
  renewal.joined = true;
  for (const auto& [other_key, lease] : leases_) {
    const v1::Daemon& other = lease.daemon;
    if (other.role() != daemon.role()) continue;
    if (other.address() == daemon.address()) {
      renewal.replaced = other;
    } else if (daemon.role() == v1::ROLE_STORE) {
      if (other.shard() != daemon.shard()) continue;
      return absl::AlreadyExistsError("there is already a store of this shard: " +
                                      NameAndAddress(other));
    } else if (other.pair() == daemon.pair()) {
      return absl::AlreadyExistsError(absl::StrCat("pair ", daemon.pair(), " already has a ",
                                                   RoleName(daemon.role()), ": ",
                                                   NameAndAddress(other)));
    }
  }
  if (renewal.replaced) Release(renewal.replaced->instance(), daemon.role());
  leases_[key] = {daemon, now + kLeaseDuration, now};
  return renewal;
}

std::optional<v1::Daemon> Membership::Release(const std::string& instance, v1::Role role) {
  auto node = leases_.extract({role, instance});
  if (node.empty()) return std::nullopt;
  return std::move(node.mapped().daemon);
}

std::vector<v1::Daemon> Membership::Expire(Clock::time_point now) {
  std::vector<v1::Daemon> expired;
  for (const auto& [key, lease] : leases_) {
    if (lease.expiry <= now) expired.push_back(lease.daemon);
  }
  for (const v1::Daemon& daemon : expired) Release(daemon.instance(), daemon.role());
  return expired;
}

void Membership::RenewAll(Clock::time_point now) {
  for (auto& [key, lease] : leases_) lease.expiry = now + kLeaseDuration;
}

std::vector<v1::Daemon> Membership::List() const {
  std::vector<v1::Daemon> daemons;
  daemons.reserve(leases_.size());
  for (const auto& [key, lease] : leases_) daemons.push_back(lease.daemon);
  std::ranges::stable_sort(daemons, [](const v1::Daemon& a, const v1::Daemon& b) {
    return a.role() != b.role() ? a.role() < b.role() : NaturalLess(a.name(), b.name());
  });
  return daemons;
}

std::vector<v1::Daemon> Membership::ForJobs() const {
  std::vector<v1::Daemon> daemons = List();
  std::set<std::string> kept;
  for (const v1::Daemon& daemon : daemons) {
    if (daemon.serve_only()) kept.insert(daemon.pair());
  }
  std::erase_if(daemons, [&](const v1::Daemon& daemon) {
    return daemon.role() != v1::ROLE_STORE && kept.contains(daemon.pair());
  });
  return daemons;
}

bool Membership::IsSilent(const v1::Daemon& daemon, Clock::time_point now) const {
  return now >=
         leases_.at({daemon.role(), daemon.instance()}).expiry - kLeaseDuration + kSilentAfter;
}

double Membership::SteadySeconds(const v1::Daemon& daemon, Clock::time_point now) const {
  if (IsSilent(daemon, now)) return 0;
  const Lease& lease = leases_.at({daemon.role(), daemon.instance()});
  return std::chrono::duration<double>(now - lease.steady_since).count();
}

std::optional<int> Membership::MissingShard() const {
  const std::optional<v1::Daemon> first = Store();
  if (!first) return 0;
  for (int shard = 1; shard < first->shards(); ++shard) {
    if (!Shard(shard)) return shard;
  }
  return std::nullopt;
}

std::optional<int> Membership::AwaitedShard() const {
  const std::optional<int> missing = MissingShard();
  const std::optional<v1::Daemon> first = Store();
  if (!missing || !first || first->copies() < 2) return missing;
  for (int shard = *missing + 1; shard < first->shards(); ++shard) {
    if (!Shard(shard)) return missing;
  }
  return std::nullopt;
}

std::optional<v1::Daemon> Membership::Shard(int shard) const {
  for (const auto& [key, lease] : leases_) {
    const v1::Daemon& daemon = lease.daemon;
    if (daemon.role() != v1::ROLE_STORE) break;
    if (daemon.shard() == shard && !daemon.draining()) return daemon;
  }
  return std::nullopt;
}

}  // namespace cleave
