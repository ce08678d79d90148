#pragma once

#include <atomic>
#include <functional>
#include <stop_token>
#include <string>
#include <thread>

#include "cleave/v1/assignment.pb.h"

namespace cleave {

// Watches, beside the trainer, for the two things that its collectives cannot tell it: that the
// coordinator wants the attempt suspended, and that the link to a live peer is cut.
class AttemptWatch {
 public:
  // `assignment` must outlive it.
  AttemptWatch(const v1::Assignment& assignment, const std::string& coordinator,
               const std::stop_token& call);

  // Stopped with the call, or when a peer is out of reach.
  std::stop_token token() const { return attempt_.get_token(); }
  // Throws Aborted if a peer is out of reach.
  void CheckPeers();

  // Only rank 0 is told.
  bool suspension_wanted() const { return suspension_wanted_; }
  // Peers are probed only while this is not being called.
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
