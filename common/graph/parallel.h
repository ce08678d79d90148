#pragma once

#include <algorithm>
#include <cstdint>
#include <exception>

namespace cleave {

// Calls `body(begin, end)` on up to `threads` threads, for each block of `grain` indices below
// `count`. If any call throws, this rethrows one of the exceptions once all have ended. Blocks go
// to whichever thread is free, since degrees are uneven and a core may be busy elsewhere.
template <typename Body>
void ParallelFor(int threads, int64_t count, int64_t grain, const Body& body) {
  std::exception_ptr failure;
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (threads > 1 && count > grain)
  for (int64_t begin = 0; begin < count; begin += grain) {
    try {
      body(begin, std::min(count, begin + grain));
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace cleave
