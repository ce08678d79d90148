#include "client/cli/interrupt.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "absl/base/no_destructor.h"
#include "absl/time/clock.h"

namespace cleave {
namespace {

constexpr absl::Duration kCleanUpLimit = absl::Seconds(10);

std::atomic<int> exit_status = 0;
sem_t interrupted;

}  // namespace

Stop& StopOnInterrupt() {
  static absl::NoDestructor<Stop> stop;
  sem_init(&interrupted, 0, 0);
  struct sigaction action = {};
  action.sa_flags = SA_RESTART;
  action.sa_handler = [](int signal) {
    exit_status = 128 + signal;
    sem_post(&interrupted);
  };
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  // A handler may not take locks, so a thread cancels the calls in flight.
  std::thread([] {
    TEMP_FAILURE_RETRY(sem_wait(&interrupted));
    stop->Request(absl::CancelledError("interrupted"));
    absl::SleepFor(kCleanUpLimit);
    _exit(exit_status);
  }).detach();
  return *stop;
}

int InterruptExitStatus() { return exit_status; }

}  // namespace cleave
