#pragma once

// An all-to-all of rows, as a batch of c10d's sends and receives. Gloo's own all-to-all posts each
// send before the matching receive, whose notice then waits behind the data on the same socket: so
// the two directions of a link take turns. Here every receive is posted first.
//
// It includes libtorch, so only the Gloo process group includes it.

#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include "worker/collectives/c10d_group.h"

namespace cleave {

// One exchange at a time, whose buffers the next one reuses. Host memory is sent from and received
// into where it lies. Rows that are mostly zero travel without the zeros.
class GlooExchange {
 public:
  // `tag` keeps its messages apart from those of the backend's other exchanges. The references must
  // outlive it.
  GlooExchange(c10d::Backend& backend, int tag, const Device& device, std::stop_token stop);

  // As Collectives::StartAllToAll. It must outlive the result.
  std::unique_ptr<PendingExchange> Start(Matrix sent, std::span<const int64_t> send_counts,
                                         Matrix received, std::span<const int64_t> receive_counts);

 private:
  class Messages;
  class Pending;

  // The traffic with one member. The sizes of the packed forms are 0 for rows that go as they are.
  struct Peer {
    std::span<const float> outgoing;
    std::span<float> incoming;
    int64_t outgoing_words = 0;
    int64_t incoming_words = 0;
    at::Tensor packed_outgoing, packed_incoming;
  };

  // Packs what is worth packing, and tells each peer what it will get.
  void AgreeOnPacking();
  void FinishReceiving(Matrix received);

  c10d::Backend& backend_;
  const int tag_;
  const Device& device_;
  const bool on_host_;
  const std::stop_token stop_;
  std::vector<Peer> peers_;  // By rank.
  // Copies of the rows, for a device that is not the host.
  at::Tensor staged_sent_, staged_received_;
};

}  // namespace cleave
