#pragma once

// One c10d process group, behind an interface that needs none of libtorch's headers.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "worker/collectives/rendezvous.h"
#include "worker/devices/device.h"

namespace cleave {

// An all-to-all that has been started. Destroying it abandons the exchange.
class PendingExchange {
 public:
  virtual ~PendingExchange() = default;

  // Call it once.
  virtual void Wait() = 0;
};

// One worker's end of a group. Every member makes the same calls in the same order, from the thread
// that drives its device. Matrices are contiguous and lie on that device. A call throws Aborted if
// a member is gone or a stop is requested.
class ProcessGroup {
 public:
  virtual ~ProcessGroup() = default;

  // Sums over the members, in place.
  virtual void AllReduce(Matrix values) = 0;
  // The counts say how many rows go to, and come from, each member.
  virtual void AllToAll(Matrix sent, std::vector<int64_t> send_counts, Matrix received,
                        std::vector<int64_t> receive_counts) = 0;
  // Blocks until the calls above have ended, in all of this worker's groups.
  virtual void Drain() {}
};

// A group that also takes values on the host. Its calls but the last have ended when they return.
class HostGroup : public ProcessGroup {
 public:
  virtual void AllReduceOnHost(std::span<int64_t> values) = 0;
  // Every member gives as many bytes, and `all` receives them by rank.
  virtual void AllGather(std::span<const std::byte> own, std::span<std::byte> all) = 0;
  // Every member ends with the bytes that `root` gave.
  virtual void Broadcast(int root, std::span<std::byte> bytes) = 0;
  // As Collectives::StartAllToAll.
  virtual std::unique_ptr<PendingExchange> StartAllToAll(
      Matrix sent, std::span<const int64_t> send_counts, Matrix received,
      std::span<const int64_t> receive_counts) = 0;
};

// Describes a backend's error by its usual cause, which is a peer that has died.
std::string LostPeers(const std::exception& error);

// What a worker needs in order to join one group.
struct GroupMember {
  std::string group_name;  // Keeps this group's rendezvous keys apart from others'.
  int rank = 0;
  int size = 1;
  std::shared_ptr<Rendezvous> rendezvous;
  std::stop_token stop;
};

using ProcessGroups = std::vector<std::shared_ptr<ProcessGroup>>;

// These block until every member has joined. `device` must outlive the group.

// Gloo listens on `host`, and serves any mix of devices.
std::unique_ptr<HostGroup> JoinGlooGroup(const GroupMember& member, const Device& device,
                                         const std::string& host);
// Joins all of a worker's groups, in order, since they can only fail together. `members` is not
// empty, and they have one stop token. Every worker needs a CUDA GPU of its own. Defined only in a
// CUDA build.
ProcessGroups JoinNcclGroups(std::span<const GroupMember> members, const Device& device,
                             std::chrono::milliseconds deadline);

}  // namespace cleave
