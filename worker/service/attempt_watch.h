#pragma once

#include <atomic>
#include <functional>
#include <stop_token>
#include <string>
#include <thread>

#include "cleave/v1/assignment.pb.h"

namespace cleave {

// Watches, on threads of its own, for two things that the trainer's collectives cannot tell it:
// that the coordinator wants the attempt suspended, and that the network has cut it off from a peer
// that still holds its lease. Thread-safe.
class AttemptWatch {
 public:
  // `assignment` must outlive it. `call` is the stop token of the coordinator's call.
  AttemptWatch(const v1::Assignment& assignment, const std::string& coordinator,
               const std::stop_token& call);

  // What the attempt should stop on: the end of the call, or a peer that is out of reach.
  std::stop_token token() const { return attempt_.get_token(); }
  // Throws Aborted, naming the peer, if one is out of reach.
  void CheckPeers();

  // Always false except on rank 0, which passes the request on in its next all-reduce.
  bool suspension_wanted() const { return suspension_wanted_; }
  // Call it after each step. Peers are probed only once these calls have stopped for a while.
  void NoteProgress() { progressed_ = true; }

 private:
  void AwaitSuspension(const std::stop_token& stop, const std::string& coordinator);
  void ProbeWhenStalled(const std::stop_token& stop);

  const v1::Assignment& assignment_;
  std::stop_source attempt_;
  std::stop_callback<std::function<void()>> on_call_stopped_;
  std::atomic<bool> suspension_wanted_ = false;
  std::atomic<bool> progressed_ = false;
  std::atomic<const v1::Peer*> unreachable_ = nullptr;
  std::jthread listener_;
  std::jthread prober_;
};

}  // namespace cleave
