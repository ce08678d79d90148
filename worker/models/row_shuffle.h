#pragma once

#include <cstdint>

#include "common/graph/batch.h"
#include "worker/collectives/collectives.h"
#include "worker/devices/device.h"

namespace cleave {

// Moves rows between the workers of a replica by a fragment's shuffle index. All of them must make
// the same calls, even with empty fragments.
class RowShuffle {
 public:
  // The references must outlive it.
  RowShuffle(Device& device, Collectives& collectives)
      : device_(device), collectives_(collectives), staged_(device.stream()) {}

  // Sends the local rows that peers need, and fills `remote` with theirs. Returns the bytes sent.
  int64_t Receive(const Fragment& fragment, SourceRows local, Matrix remote);
  // Sends back the gradient of the remote rows, and adds what peers return to the local ones'.
  // Returns the bytes sent.
  int64_t Return(const Fragment& fragment, Matrix gradient);

 private:
  Device& device_;
  Collectives& collectives_;
  Array<float> staged_;
};

}  // namespace cleave
