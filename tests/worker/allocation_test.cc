// Counts large allocations by standing in for glibc's entry points, which every library calls.

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "tests/worker/local_workers.h"

namespace {

std::atomic<int> large_allocations;

void Count(size_t bytes) {
  if (bytes >= size_t{256} * 1024) ++large_allocations;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, performance-no-int-to-ptr, readability-*)
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept {
  Count(bytes);
  return __libc_malloc(bytes);
}

void* mmap(void* at, size_t bytes, int protection, int flags, int file, off_t offset) noexcept {
  Count(bytes);
  return reinterpret_cast<void*>(syscall(SYS_mmap, at, bytes, protection, flags, file, offset));
}

int posix_memalign(void** data, size_t alignment, size_t bytes) noexcept {
  Count(bytes);
  *data = __libc_memalign(alignment, bytes);
  return *data == nullptr ? ENOMEM : 0;
}
}
// NOLINTEND(bugprone-reserved-identifier, performance-no-int-to-ptr, readability-*)

namespace cleave {
namespace {

struct CountingObserver : TrainingObserver {
  void AfterStep(const History&, const StepCost&) override { counts.push_back(large_allocations); }

  std::vector<int> counts = {large_allocations};
};

TEST(AllocationTest, ASteadyStepAllocatesNothingLarge) {
  const TestGraph graph = RandomGraph(20000, 20, 1);
  const std::vector<float> features = RandomValues(graph.size() * 64, 2);
  for (const char* type : {"sage", "gcn", "gat", "gin"}) {
    TrainerOptions options;
    options.model = {LayerTypeNamed(type), 2, 64, 64, kTestClasses, 2, 0.5};
    options.steps = 40;
    options.epochs_per_validation = 0;
    CountingObserver observer;
    const std::vector<int>& counts = observer.counts;
    RunWorkers(graph, features, {options.model.Needs(), {10, 10}, 0, 1000, options.steps}, {},
               [&](int, const WorkerContext& worker) { Train(options, worker, observer); });
    EXPECT_GT(counts[1], counts[0]) << "the counter sees nothing";
    EXPECT_EQ(counts[40], counts[28]);
  }
}

}  // namespace
}  // namespace cleave
