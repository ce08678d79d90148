#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace cleave {

// The keys through which an attempt's workers find each other. Thread-safe. Failures throw.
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

}  // namespace cleave
