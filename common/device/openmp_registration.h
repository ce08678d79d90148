#pragma once

#include <omp.h>
#include <sys/mman.h>
#include <unistd.h>

#include <string>

namespace cleave {

// LLVM's OpenMP runtime writes a file when it starts, by which a second copy of it in the same
// process would find the first, and removes the file only in an exit handler. Daemons skip those,
// or are killed. So this starts the runtime and removes the file at once. Call it after setting
// the variables that the runtime reads.
inline void StartOpenMpWithoutRegistration() {
  // A compiler may drop a call whose result is not used.
  [[maybe_unused]] const volatile int processors = omp_get_num_procs();
  const std::string name =
      "/__KMP_REGISTERED_LIB_" + std::to_string(getpid()) + "_" + std::to_string(getuid());
  // The runtime falls back on /tmp where it cannot write to /dev/shm.
  if (shm_unlink(name.c_str()) != 0) unlink(("/tmp" + name).c_str());
}

}  // namespace cleave
