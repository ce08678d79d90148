#include "common/job/planning/mode_choice.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "common/job/byte_size.h"
#include "common/job/planning/memory_plan.h"

namespace cleave {

ModeChoice ChooseMode(const JobPlan& job, Hardware hardware) {
  const double workers = job.parallel.workers;
  if (workers == 1) return {"split", "one worker has nothing to exchange or to repeat"};
  if (job.model.learns_inputs) return {"split", "learned embeddings have one owner each"};
  if (job.model.HasBatchNorm()) return {"split", "batch norm must count each vertex once"};
  if (!job.model.Modules().empty()) return {"split", "a module may have batch norm"};
  JobPlan replicated = job;
  replicated.parallel.parts = 1;
  const int64_t whole = BytesWithoutBudget(replicated);
  if (whole > hardware.memory_bytes) {
    return {"split",
            absl::StrCat("data mode would take ", FormatByteSize(whole),
                         " on each worker, which has ", FormatByteSize(hardware.memory_bytes))};
  }

  // Round figures for a few cores, and for a data-centre GPU.
  constexpr double kCpuOperationsPerSecond = 1e11;
  constexpr double kGpuOperationsPerSecond = 2e13;
  const double speed = hardware.on_gpus ? kGpuOperationsPerSecond : kCpuOperationsPerSecond;
  const JobShape shape(job);
  const StepWork split = ExpectedWork(shape, shape.batch, (1 - 1 / workers) * CutOverRandom(job));
  const double repeated = std::max(
      0.0, workers * ExpectedWork(shape, shape.batch / workers, 0).operations - split.operations);
  // Each layer exchanges rows, and each but the input layer their gradients too.
  const double exchanging =
      hardware.exchange.Seconds(split.exchanged_bytes / workers, 2.0 * shape.layers.size() - 1);
  const std::string repeating =
      absl::StrCat("repeating ", std::round(100 * repeated / split.operations), "% of the work");
  const std::string traffic =
      absl::StrCat("exchanging ", FormatByteSize(std::llround(split.exchanged_bytes)), " a step");
  if (exchanging < repeated / workers / speed) {
    return {"split", absl::StrCat(traffic, " should cost less than ", repeating)};
  }
  return {"data", absl::StrCat("the graph fits each worker, and ", repeating,
                               " should cost less than ", traffic)};
}

}  // namespace cleave
