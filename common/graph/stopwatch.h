#pragma once

#include <chrono>

namespace cleave {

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

// How often `work` runs in a second. The trial is short, since a daemon waits for it to register.
template <typename Work>
double TimesPerSecond(Work work) {
  constexpr double kTrialSeconds = 0.01;
  work();
  const Stopwatch trial;
  int times = 0;
  for (; trial.seconds() < kTrialSeconds; ++times) work();
  return times / trial.seconds();
}

}  // namespace cleave
