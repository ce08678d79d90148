#include "common/job/mode_choice.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "common/job/byte_size.h"
#include "common/job/job_shape.h"
#include "common/job/memory_plan.h"

namespace cleave {
namespace {

// Round figures for a few cores with Gloo, and for a data-centre GPU with NCCL.
struct Rates {
  double operations_per_second;
  double bytes_per_second;
  double seconds_per_exchange;
};
constexpr Rates kCpu = {1e11, 1e9, 5e-4};
constexpr Rates kGpu = {2e13, 5e10, 3e-5};

// How many of the edges that a random layout cuts any other is taken to cut.
constexpr double kPartitionedCut = 0.25;

struct Work {
  double operations = 0;
  double exchanged_bytes = 0;
};

// A replica's step, as if neighbours were spread evenly over the graph and `cut` of them were
// remote.
Work ExpectedWork(const JobShape& job, double targets, double cut) {
  const auto distinct = [&](double draws) {
    return -job.vertices * std::expm1(-draws / job.vertices);
  };
  const double degree = job.edges / job.vertices;
  Work work;
  double destinations = targets;
  for (const JobShape::Layer& layer : job.layers) {
    const double drawn =
        destinations * (layer.fanout < 0 ? degree : std::min(degree, layer.fanout));
    // Features have no gradient to compute or to return.
    const bool is_input = &layer == &job.layers.back();
    work.operations += (is_input ? 4 : 6) * (destinations * layer.weights + drawn * layer.in_width);
    work.exchanged_bytes +=
        (is_input ? 1 : 2) * distinct(drawn * cut) * layer.in_width * sizeof(float);
    destinations += distinct(drawn) * (1 - destinations / job.vertices);
  }
  return work;
}

}  // namespace

ModeChoice ChooseMode(v1::JobConfig config, const v1::Dataset& dataset, Hardware hardware) {
  const double workers = config.parallel().workers();
  if (workers == 1) return {"split", "one worker has nothing to exchange or to repeat"};
  config.mutable_parallel()->set_mode("data");
  const int64_t whole = BytesWithoutBudget(config, dataset);
  if (whole > hardware.memory_bytes) {
    return {"split",
            absl::StrCat("data mode would take ", FormatByteSize(whole),
                         " on each worker, which has ", FormatByteSize(hardware.memory_bytes))};
  }

  const JobShape job(config, dataset);
  const Rates rates = hardware.on_gpus ? kGpu : kCpu;
  const double cut =
      (1 - 1 / workers) * (config.parallel().partitioner() == "hash" ? 1 : kPartitionedCut);
  const Work split = ExpectedWork(job, job.batch, cut);
  const double repeated = std::max(
      0.0, workers * ExpectedWork(job, job.batch / workers, 0).operations - split.operations);
  const double exchanging = split.exchanged_bytes / workers / rates.bytes_per_second +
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
