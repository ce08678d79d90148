#pragma once

// libtorch contains Gloo but does not ship its headers. This folder declares just enough for
// ProcessGroupGloo.hpp to parse. Cleave never makes or calls any of it.

#include <chrono>

namespace gloo {

class Context {
 public:
  void setTimeout(std::chrono::milliseconds timeout);
  std::chrono::milliseconds getTimeout() const;
};

}  // namespace gloo
