#pragma once

#include <array>
#include <cstdint>

#include "worker/models/row_shuffle.h"

namespace cleave {

// Exchanges the input rows of a training batch ahead of its step. Fixed features do not depend on
// the step before, so they can cross the network while that one computes. They are usually most of
// what a step sends. Start and Finish take turns, and every worker of a replica makes both calls.
class InputExchange {
 public:
  // The references must outlive it.
  InputExchange(Device& device, Collectives& collectives)
      : remote_{Array<float>(device.stream()), Array<float>(device.stream())},
        shuffle_(device, collectives) {}

  // `local` has the rows of the input layer's local sources.
  void Start(const Fragment& fragment, SourceRows local) {
    turn_ = 1 - turn_;
    const Matrix remote = Shape(remote_[turn_], fragment.remote_sources, local.width);
    sources_ = local;
    sources_.remote = remote.data;
    bytes_ = shuffle_.StartReceiving(fragment, local, remote);
  }

  // Returns the rows of all sources, of which the remote ones outlast one more Start. Adds what
  // was sent to `bytes`.
  SourceRows Finish(int64_t& bytes) {
    shuffle_.FinishReceiving();
    bytes += bytes_;
    return sources_;
  }

 private:
  std::array<Array<float>, 2> remote_;
  int turn_ = 0;
  SourceRows sources_ = {};
  int64_t bytes_ = 0;
  RowShuffle shuffle_;  // Last, since an unfinished exchange writes to `remote_`.
};

}  // namespace cleave
