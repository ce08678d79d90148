#pragma once

#include "worker/devices/device.h"
#include "worker/kernels/operations.h"

namespace cleave {

// Collects operations until Flush, which gives them to the device as one FusedOperations. Several
// objects can so contribute to one fused pass over the rows without knowing each other. Whoever
// adds an operation that breaks that type's rules, such as one that reads other rows than its own,
// must flush first.
//
// Nothing runs before the flush, so the buffers of pending operations must not grow until then.
class OperationRecorder {
 public:
  // `device` must outlive it.
  explicit OperationRecorder(Device& device) : device_(device) {}

  void Add(const Operation& operation) { pending_.push_back(operation); }

  void Flush() {
    if (pending_.empty()) return;
    device_.RunFused(pending_);
    pending_.clear();
  }

  // Runs what is pending, and then `operation`, fused with nothing.
  void RunAlone(const Operation& operation) {
    Flush();
    device_.Run(operation);
  }

  // Forgets what an exception has left pending, whose buffers may be gone.
  void Discard() { pending_.clear(); }

 private:
  Device& device_;
  FusedOperations pending_;
};

}  // namespace cleave
