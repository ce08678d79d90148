#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "cleave/v1/assignment.pb.h"
#include "server/wait.h"

namespace cleave {

// A key-value store for each attempt, through which its workers find each other, like c10d's
// TCPStore. RendezvousService serves it. Thread-safe. A call for an attempt that is not open is
// ABORTED.
class Rendezvous {
 public:
  void Open(const v1::Attempt& attempt);
  // Forgets the attempt's keys and ends its waits.
  void Close(const v1::Attempt& attempt);

  absl::Status Set(const v1::Attempt& attempt, const std::string& key, std::string value);
  // Nothing, if the key is not set within `wait` or the caller goes away.
  absl::StatusOr<std::optional<std::string>> Get(const v1::Attempt& attempt, const std::string& key,
                                                 std::chrono::milliseconds wait,
                                                 const Abandoned& abandoned);
  // INVALID_ARGUMENT, changing nothing, if the key holds no number or the sum overflows.
  absl::StatusOr<int64_t> Add(const v1::Attempt& attempt, const std::string& key, int64_t amount);

 private:
  using Keys = std::map<std::string, std::string>;

  // Needs the lock.
  absl::StatusOr<Keys*> Find(const v1::Attempt& attempt);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::pair<std::string, int64_t>, Keys> attempts_;
};

}  // namespace cleave
