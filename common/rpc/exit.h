#pragma once

#include <cstdio>
#include <cstdlib>

namespace cleave {

// Ends a program that used gRPC, without exit handlers. gRPC's threads outlive its channels, and
// now and then free what OpenSSL's handler is freeing too.
[[noreturn]] inline void Exit(int status) {
  std::fflush(nullptr);
  std::_Exit(status);
}

}  // namespace cleave
