#pragma once

#include <cstdint>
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
  // The backward pass of Receive. `gradient` has a row for each source. Sends the remote sources'
  // rows to their owners, and adds what peers return to the local ones. Returns the bytes sent.
  int64_t Return(const Fragment& fragment, Matrix gradient);

 private:
  // An all-to-all of the rows that `rows` names, rounded to bfloat16. Returns the bytes sent.
  int64_t ExchangeBf16(SourceRows from, const int32_t* rows, std::span<const int64_t> send_counts,
                       Matrix received, std::span<const int64_t> receive_counts);

  Device& device_;
  Collectives& collectives_;
  Array<float> staged_{device_.stream()};
  Array<float> sent_words_{device_.stream()};
  Array<float> received_words_{device_.stream()};
};

}  // namespace cleave
