#pragma once

// What the coordinator knows of a daemon's device. It may run on a machine with no driver, so it
// goes by what the daemon registered, and never asks a DeviceKind.

#include <algorithm>
#include <set>
#include <span>
#include <string>

#include "cleave/v1/membership.pb.h"

namespace cleave {

// Whether it computes on CPU threads, in its host's memory. Otherwise it has an accelerator, with
// memory of its own.
inline bool RunsOnHost(const v1::Daemon& daemon) { return daemon.gpu_uuid().empty(); }

inline bool AllOnHosts(std::span<const v1::Daemon> daemons) {
  return std::ranges::all_of(daemons, RunsOnHost);
}
inline bool AllOnAccelerators(std::span<const v1::Daemon> daemons) {
  return std::ranges::none_of(daemons, RunsOnHost);
}

// Whether one budget must cover both: they use one accelerator, or the host in one process.
inline bool ShareMemory(const v1::Daemon& a, const v1::Daemon& b) {
  return a.gpu_uuid() == b.gpu_uuid() && (!RunsOnHost(a) || a.instance() == b.instance());
}

// Equal for daemons that draw on the same physical memory: an accelerator's id, or a host's name.
inline std::string MemoryPoolOf(const v1::Daemon& daemon) {
  const std::string& address = daemon.address();
  return RunsOnHost(daemon) ? address.substr(0, address.rfind(':')) : daemon.gpu_uuid();
}

// NCCL needs a GPU for each rank, and refuses two ranks on one.
inline bool CanUseNccl(std::span<const v1::Daemon> workers) {
  std::set<std::string> pools;
  for (const v1::Daemon& worker : workers) pools.insert(MemoryPoolOf(worker));
  return AllOnAccelerators(workers) && std::ranges::none_of(workers, &v1::Daemon::lacks_nccl) &&
         pools.size() == workers.size();
}

}  // namespace cleave
