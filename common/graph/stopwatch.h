#pragma once

#include <algorithm>
#include <chrono>

namespace cleave {

// Measures wall-clock time from its construction or its latest Restart.
class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  // As if it had been started `earlier` seconds ago.
  void Restart(double earlier = 0) {
    start_ = Clock::now() -
             std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(earlier));
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

// How often `work` runs in a second. Trials are short, since a daemon waits for them to register,
// and the best counts, since another process may interrupt one.
template <typename Work>
double TimesPerSecond(Work work) {
  constexpr int kTrials = 3;
  constexpr double kTrialSeconds = 0.004;
  double best = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Stopwatch stopwatch;
    int times = 0;
    for (; stopwatch.seconds() < kTrialSeconds; ++times) work();
    best = std::max(best, times / stopwatch.seconds());
  }
  return best;
}

}  // namespace cleave
