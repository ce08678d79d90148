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

// Long enough for a job to save a checkpoint.
constexpr absl::Duration kCleanUpLimit = absl::Seconds(30);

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
    // A program such as `timeout` signals twice in quick succession. Only a later second
    // signal means to exit without cleaning up.
    absl::SleepFor(absl::Seconds(1));
    while (sem_trywait(&interrupted) == 0) {
    }
    const timespec limit = absl::ToTimespec(absl::Now() + kCleanUpLimit);
    TEMP_FAILURE_RETRY(sem_timedwait(&interrupted, &limit));
    _exit(exit_status);
  }).detach();
  return *stop;
}

int InterruptExitStatus() { return exit_status; }

}  // namespace cleave
