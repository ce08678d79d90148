#include "common/job/mode_choice.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "common/job/byte_size.h"
#include "common/job/memory_plan.h"
#include "common/job/step_work.h"

namespace cleave {

ModeChoice ChooseMode(v1::JobConfig config, const v1::Dataset& dataset, Hardware hardware) {
  const double workers = config.parallel().workers();
  if (workers == 1) return {"split", "one worker has nothing to exchange or to repeat"};
  if (LearnsInputs(config, dataset)) return {"split", "learned embeddings have one owner each"};
  config.mutable_parallel()->set_mode("data");
  const int64_t whole = BytesWithoutBudget(config, dataset);
  if (whole > hardware.memory_bytes) {
    return {"split",
            absl::StrCat("data mode would take ", FormatByteSize(whole),
                         " on each worker, which has ", FormatByteSize(hardware.memory_bytes))};
  }

  const JobShape job(config, dataset);
  const NominalRates rates = hardware.on_gpus ? kGpuWithNccl : kCpuWithGloo;
  const StepWork split = ExpectedWork(job, job.batch, (1 - 1 / workers) * CutOverRandom(config));
  const double repeated = std::max(
      0.0, workers * ExpectedWork(job, job.batch / workers, 0).operations - split.operations);
  const double exchanging = split.exchanged_bytes / workers / rates.exchanged_bytes_per_second +
                            (2.0 * job.layers.size() - 1) * rates.seconds_per_exchange;
  const std::string repeating =
      absl::StrCat("repeating ", std::round(100 * repeated / split.operations), "% of the work");
  const std::string traffic =
      absl::StrCat("exchanging ", FormatByteSize(std::llround(split.exchanged_bytes)), " a step");
  if (exchanging < repeated / workers / rates.operations_per_second) {
    return {"split", absl::StrCat(traffic, " should cost less than ", repeating)};
  }
  return {"data", absl::StrCat("the graph fits each worker, and ", repeating,
                               " should cost less than ", traffic)};
}

}  // namespace cleave
