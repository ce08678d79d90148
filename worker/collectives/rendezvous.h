#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>

namespace cleave {

// A key-value store through which an attempt's workers find each other, like c10d's TCPStore. Its
// keys last as long as the attempt. Thread-safe. Failures throw.
class Rendezvous {
 public:
  virtual ~Rendezvous() = default;

  virtual void Set(const std::string& key, const std::string& value) = 0;
  // Empty if the key is not set within `wait`.
  virtual std::optional<std::string> Get(const std::string& key,
                                         std::chrono::milliseconds wait) = 0;
  // Returns the new value. An unset key counts as 0.
  virtual int64_t Add(const std::string& key, int64_t amount) = 0;
};

// Blocks until a key is set. Throws Aborted once `stop` is requested, and std::runtime_error at
// kPeerDeadline.
std::string AwaitKey(Rendezvous& rendezvous, const std::string& key, const std::stop_token& stop);

// A barrier: blocks until `count` callers have come with this name. It throws as AwaitKey does.
void AwaitEveryone(Rendezvous& rendezvous, const std::string& name, int count,
                   const std::stop_token& stop);

}  // namespace cleave
