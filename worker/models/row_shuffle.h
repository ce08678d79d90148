#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "common/graph/batch.h"
#include "worker/collectives/collectives.h"
#include "worker/devices/device.h"
#include "worker/models/layer.h"

namespace cleave {

// The all-to-all of split parallelism. A fragment's edges may come from vertices that other workers
// of the replica own, and its shuffle index says which rows to send to each. All of those workers
// must make the same calls, even with empty fragments.
class RowShuffle {
 public:
  // The references must outlive it.
  RowShuffle(Device& device, Collectives& collectives)
      : device_(device), collectives_(collectives) {}

  // Sends the local rows that peers need, and fills `remote` with theirs. Returns the bytes sent.
  int64_t Receive(const Fragment& fragment, SourceRows local, Pass pass, Matrix remote);
  // The same for a training pass, in two halves: see Collectives::StartAllToAll. No other call of
  // this object may come between them.
  int64_t StartReceiving(const Fragment& fragment, SourceRows local, Matrix remote);
  void FinishReceiving();
  // The backward pass of Receive. `gradient` has a row for each source. Sends the remote sources'
  // rows to their owners, and adds what peers return to the local ones. Returns the bytes sent.
  int64_t Return(const Fragment& fragment, Matrix gradient);

 private:
  // The two matrices of an all-to-all, and where its rows are wanted as floats.
  struct Transfer {
    Matrix sent, arrived, received;
    bool is_bf16 = false;
  };

  // Gathers the `count` rows that `rows` names for sending, or with null the first so many.
  Transfer Gather(SourceRows from, const int32_t* rows, int64_t count, Pass pass, Matrix received);
  void Deliver(const Transfer& transfer);

  Device& device_;
  Collectives& collectives_;
  Array<float> staged_{device_.stream()};
  Array<float> sent_words_{device_.stream()};
  Array<float> received_words_{device_.stream()};
  Transfer started_;
  std::unique_ptr<PendingExchange> pending_;  // Last, since it uses the buffers.
};

}  // namespace cleave
