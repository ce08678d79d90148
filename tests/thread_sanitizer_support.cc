// Linked into every program of a build with the thread sanitizer. Abseil and OpenMP were built
// without it, so these wrappers tell it where they synchronise threads.

#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include <algorithm>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"

namespace {

// The library's function that has the caller's own name.
template <typename Function>
[[gnu::noinline]] Function* Wrapped() {
  Dl_info caller;
  dladdr(__builtin_return_address(0), &caller);
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, caller.dli_sname));
}

struct ParallelRegion {
  void (*body)(void*);
  void* data;
  char ended = 0;  // Only its address is used.
};

void RunInRegion(void* started) {
  __tsan_acquire(started);
  auto& region = *static_cast<ParallelRegion*>(started);
  region.body(region.data);
  __tsan_release(&region.ended);
}

}  // namespace

// Under the sanitizer, Abseil's header expects this from the library, which lacks it.
void absl::Mutex::Dtor() {}

void absl::Notification::Notify() {
  static auto* const wrapped = Wrapped<void(Notification*)>();
  __tsan_release(&notified_yet_);
  wrapped(this);
}

bool absl::Notification::WaitForNotificationWithTimeout(Duration timeout) const {
  static auto* const wrapped = Wrapped<bool(const Notification*, Duration)>();
  // The sanitizer holds a signal back until its thread does something that it sees, like this load.
  constexpr Duration kSlice = Milliseconds(50);
  for (; !HasBeenNotified() && timeout > ZeroDuration(); timeout -= kSlice) {
    wrapped(this, std::min(timeout, kSlice));
  }
  return HasBeenNotified();
}

// What GCC calls for `omp parallel`.
extern "C" void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags) {
  static auto* const wrapped = Wrapped<decltype(GOMP_parallel)>();
  ParallelRegion region{body, data};
  __tsan_release(&region);
  wrapped(RunInRegion, &region, threads, flags);
  __tsan_acquire(&region.ended);
}
