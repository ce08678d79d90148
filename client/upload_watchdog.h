#pragma once

// Bounds the wait of calls that send too much to have a deadline.

#include <atomic>
#include <memory>
#include <stop_token>
#include <thread>

#include "common/rpc/channel.h"

namespace cleave {

// Cancels an upload whose server freezes or is cut off. Pings on the upload's own connection queue
// behind its data, so they cannot tell that from a slow link. For as long as this object lives, its
// thread makes a small call every few seconds on another connection.
class UploadWatchdog {
 public:
  // `other` must not be the upload's channel. `upload` must outlive this.
  UploadWatchdog(const std::shared_ptr<grpc::Channel>& other, grpc::ClientContext& upload);

  // Pass it the finished upload's status. Returns that, or UNAVAILABLE if the watchdog cancelled
  // it.
  grpc::Status Outcome(const grpc::Status& status) const;

 private:
  std::atomic<bool> fired_ = false;
  std::jthread thread_;
};

}  // namespace cleave
