// Trains the reference job with the engine alone, for bench/gpu.py, and prints a report as JSON.
//
//   cleave-engine-bench FOLDER cpu|cuda fp32|tf32|bf16 STEPS
//
// FOLDER has the graph as packed arrays: offsets.bin (int64), sources.bin (int32), features.bin
// (float32), labels.bin (int32) and splits.bin (uint8).

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <numeric>
#include <string>
#include <vector>

#include "sampler_service/sampler.h"
#include "worker/tasks/classification.h"
#include "worker/trainer.h"

namespace cleave {
namespace {

template <typename T>
std::vector<T> ReadArray(const std::filesystem::path& path) {
  std::vector<T> values(std::filesystem::file_size(path) / sizeof(T));
  std::ifstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit);
  file.read(reinterpret_cast<char*>(values.data()), std::span(values).size_bytes());
  return values;
}

// The work that a step cannot avoid, even with a perfect cache.
struct Floor {
  // It reads each input row once, and writes and reads each edge, each layer's output and that
  // output's gradient once.
  int64_t bytes = 0;
  // Those of the matrix multiplications alone.
  int64_t flops = 0;
};

// Sums the floor over the batches that pass through it.
class FloorCounter final : public BatchSource {
 public:
  FloorCounter(BatchSource& batches, const ModelOptions& model)
      : batches_(batches), model_(model) {}

  const Batch& NextTraining() override {
    const Batch& batch = batches_.NextTraining();
    floor_.bytes += 4 * batch.input_rows.size() * model_.features;
    for (const Fragment& fragment : batch.fragments) {
      const bool first = &fragment == &batch.fragments.front();
      const int64_t inputs = first ? model_.features : model_.hidden;
      const int64_t outputs = &fragment == &batch.fragments.back() ? model_.classes : model_.hidden;
      floor_.bytes += 8 * fragment.sources.size() + 16 * outputs * fragment.destinations;
      // GraphSAGE has two weight matrices. Each takes part in one GEMM for the output, one for its
      // own gradient, and one for the input's gradient, which the first layer does not need.
      const int64_t gemms = first ? 4 : 6;
      floor_.flops += gemms * 2 * fragment.destinations * inputs * outputs;
    }
    return batch;
  }
  const Batch& NextChunk(BatchKind kind) override { return batches_.NextChunk(kind); }
  void BuildAtTimes(std::span<const TimedVertex> targets, bool hides_held_out,
                    Batch& batch) override {
    batches_.BuildAtTimes(targets, hides_held_out, batch);
  }
  void BuildHalo(std::span<const int32_t> vertices, Batch& batch) override {
    batches_.BuildHalo(vertices, batch);
  }
  Batch Evaluation(BatchKind kind) override { return batches_.Evaluation(kind); }

  Floor PerStep(int64_t steps) const { return {floor_.bytes / steps, floor_.flops / steps}; }

 private:
  BatchSource& batches_;
  const ModelOptions model_;
  Floor floor_;
};

void PrintReport(const TrainingResult& result, Floor floor) {
  const auto [sampling, loading, forward, backward, exchange, update] = result.stages;
  std::cout << R"({"floor_bytes": )" << floor.bytes << R"(, "floor_flops": )" << floor.flops
            << R"(, "counters": {"sampled_edges": )" << result.counters.sampled_edges
            << R"(}, "stages": {"sampling": )" << sampling << R"(, "loading": )" << loading
            << R"(, "forward": )" << forward << R"(, "backward": )" << backward << R"(, "update": )"
            << update << R"(}, "steps": [)";
  for (const char* separator = ""; const auto [loss, seconds] : result.steps) {
    std::cout << std::exchange(separator, ", ") << R"({"loss": )" << loss << R"(, "seconds": )"
              << seconds << "}";
  }
  std::cout << "]}\n";
}

void Run(const std::filesystem::path& folder, const Processor& processor, Rounding rounding,
         int64_t steps) {
  VertexTable vertices;
  vertices.labels = ReadArray<int32_t>(folder / "labels.bin");
  vertices.splits = ReadArray<Split>(folder / "splits.bin");
  vertices.owners.resize(vertices.labels.size());
  vertices.rows.resize(vertices.size());
  std::iota(vertices.rows.begin(), vertices.rows.end(), 0);
  std::vector<int64_t> counts = ReadArray<int64_t>(folder / "offsets.bin");
  std::adjacent_difference(counts.begin(), counts.end(), counts.begin());
  counts.erase(counts.begin());
  vertices.degrees.assign(counts.begin(), counts.end());
  const GraphPart graph(processor, vertices, {}, [&](const TakeTopology& take) {
    const std::vector<int32_t> sources = ReadArray<int32_t>(folder / "sources.bin");
    take({counts, std::vector<int64_t>(sources.begin(), sources.end()), {}});
  });
  const std::vector<float> values = ReadArray<float>(folder / "features.bin");
  RowStore features(processor, vertices.size(), {std::ssize(values) / vertices.size()}, {});
  features.Write(vertices.rows, values.data());

  const PrefetchDepth prefetch =
      processor.capabilities().massively_parallel ? PrefetchDepth{kMaxGroup, 2} : PrefetchDepth();
  TrainerOptions options;
  options.model = {.layers = 3,
                   .features = features.width(),
                   .hidden = 256,
                   .classes = std::ranges::max(vertices.labels) + 1,
                   .dropout = 0.5};
  options.optimizer.hyperparameters.learning_rate = 0.003;
  options.steps = steps;
  options.epochs_per_validation = 0;
  options.pipelined = prefetch.held > 1;
  FrontierExchange exchange(1, nullptr);
  const Processor sampling = processor.WithThreads(1);
  Sampler sampler(
      graph, exchange,
      {.fanouts = {15, 10, 5}, .batch_size = 1024, .steps = steps, .prefetch = prefetch}, sampling,
      BuildersFor(sampling), {});
  FloorCounter batches(sampler, options.model);
  const std::unique_ptr<Device> owned = MakeDevice(processor, rounding);
  Device& device = *owned;
  Collectives collectives({}, device, nullptr, {});
  const Labels labels(processor, vertices, 0);
  Classification task(device, collectives, labels, options.model.classes);
  TrainingObserver observer;
  const TrainingResult result =
      Train(options, {device, collectives, batches, task, features}, observer);
  PrintReport(result, batches.PerStep(std::max(steps, int64_t{1})));
}

}  // namespace
}  // namespace cleave

int main(int argc, char** argv) try {
  if (argc != 5) {
    std::cerr << "usage: cleave-engine-bench FOLDER cpu|cuda fp32|tf32|bf16 STEPS\n";
    return 2;
  }
  cleave::LetIdleThreadsSleep();
  cleave::Run(argv[1], cleave::ChooseProcessor(argv[2], "", 0), cleave::RoundingNamed(argv[3]),
              std::stoll(argv[4]));
} catch (const std::exception& error) {
  std::cerr << "cleave-engine-bench: " << error.what() << '\n';
  return 1;
}
