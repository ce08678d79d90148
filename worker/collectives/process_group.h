#pragma once

// One c10d process group, behind an interface that needs none of libtorch's headers.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "worker/collectives/rendezvous.h"
#include "worker/devices/device.h"

namespace cleave {

// One worker's end of a group. Every member makes the same calls in the same order, from the thread
// that drives its device. Matrices are contiguous and lie on that device. A call throws Aborted if
// a member is gone or a stop is requested.
class ProcessGroup {
 public:
  virtual ~ProcessGroup() = default;

  // These two sum over the members, in place.
  virtual void AllReduce(Matrix values) = 0;
  virtual void AllReduce(std::span<int64_t> host_values) = 0;
  // Both are on the host. Every member gives as many bytes, and `all` receives them by rank.
  virtual void AllGather(std::span<const std::byte> own, std::span<std::byte> all) = 0;
  // On the host. Every member ends with the bytes that `root` gave.
  virtual void Broadcast(int root, std::span<std::byte> bytes) = 0;
  // The counts say how many rows go to, and come from, each member.
  virtual void AllToAll(Matrix sent, std::vector<int64_t> send_counts, Matrix received,
                        std::vector<int64_t> receive_counts) = 0;
};

// What a worker needs in order to join one group.
struct GroupMember {
  std::string group_name;  // Keeps this group's rendezvous keys apart from others'.
  int rank = 0;
  int size = 1;
  std::shared_ptr<Rendezvous> rendezvous;
  std::stop_token stop;
};

// These block until every member has joined. `device` must outlive the group.

// Gloo listens on `host`, and serves any mix of devices.
std::unique_ptr<ProcessGroup> JoinGlooGroup(const GroupMember& member, const Device& device,
                                            const std::string& host);
// Every member needs a CUDA GPU of its own. Defined only in a CUDA build.
std::unique_ptr<ProcessGroup> JoinNcclGroup(const GroupMember& member, const Device& device);

}  // namespace cleave
