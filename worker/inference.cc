#include "worker/inference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <future>
#include <numeric>
#include <utility>

#include "common/graph/stopwatch.h"
#include "worker/sliced_inference.h"

namespace cleave {

bool AllFinite(std::span<const float> values) {
  // Without an early exit, the loop is vectorised.
  int others = 0;
  for (const float value : values) others |= std::isfinite(value) ? 0 : 1;
  return others == 0;
}

Inference::Inference(Device& device, Model& model, RowLoader& loader, const RowStore& features,
                     BatchSource& batches, std::optional<int64_t> activation_budget)
    : device_(device),
      model_(model),
      loader_(loader),
      features_(features),
      batches_(batches),
      activation_budget_(activation_budget),
      host_gatherer_(device.processor().capabilities().is_host
                         ? MakeDevice(device.processor().WithThreads(1))
                         : nullptr),
      staged_(device.stream()),
      order_(device.stream()) {}

void Inference::Layerwise(BatchKind targets, const TakeOutputs& take) {
  const bool validates = targets == BatchKind::kValidation;
  if (timed_) {
    const std::vector<Split>& splits = timed_->timeline().splits;
    OfTimeline([&](int32_t number) { return !validates || splits[number] == Split::kValidation; },
               take);
    return;
  }
  const Stopwatch stopwatch;
  const BatchKind chunks = validates ? BatchKind::kValidationChunks : BatchKind::kPredictionChunks;
  if (!activation_budget_) {
    LayerwiseInOneBatch(validates_all_ ? BatchKind::kPrediction : targets, take);
  } else if (!LayerwiseInSlices(chunks, take)) {
    LayerwiseInChunks(chunks, take);
  }
  seconds_.computing += stopwatch.seconds();
}

void Inference::OfTimeline(const std::function<bool(int32_t)>& is_wanted, const TakeOutputs& take) {
  const std::vector<TimedVertex>& all = timed_.value().timeline().targets;
  std::vector<TimedVertex> wanted;
  std::vector<int32_t> numbers;
  for (int32_t number = 0; number < std::ssize(all); ++number) {
    if (!is_wanted(number)) continue;
    wanted.push_back(all[number]);
    numbers.push_back(number);
  }
  AtTimes(wanted, take, numbers, /*hides_held_out=*/true);
}

void Inference::AtTimes(std::span<const TimedVertex> wanted, const TakeOutputs& take,
                        std::span<const int32_t> numbers, bool hides_held_out) {
  const Stopwatch stopwatch;
  const auto compute = [&](Batch& batch, std::span<const int32_t> indices) {
    std::vector<int32_t> own(indices.begin(), indices.end());
    for (size_t i = 0; !numbers.empty() && i < own.size(); ++i) own[i] = numbers[own[i]];
    batch.target_numbers.Assign(own);
    ComputeBatch(batch, loader_.Load(features_, batch), take);
    // The next batch takes this one's buffers.
    device_.stream()->Synchronize();
  };
  timed_.value().ForEachBatch(wanted, hides_held_out, compute);
  seconds_.computing += stopwatch.seconds();
}

std::vector<float> Inference::GatherAtTimes(std::span<const TimedVertex> wanted) {
  const int64_t width = model_.options().classes;
  std::vector<int32_t> rows;
  std::vector<float> values;
  AtTimes(wanted, [&](const TargetOutputs& outputs) {
    std::ranges::copy(outputs.batch.target_numbers.ToHost(), std::back_inserter(rows));
    const size_t earlier = values.size();
    values.resize(rows.size() * width);
    device_.stream()->CopyOut(values.data() + earlier, outputs.logits.data,
                              (values.size() - earlier) * sizeof(float));
  });
  return timed_.value().collectives().AllGatherRows(std::ssize(wanted), width, rows, values);
}

void Inference::ByHalos(const NextPart& next, const TakeOutputs& take) {
  const Stopwatch stopwatch;
  const std::unique_ptr<Device> helper = MakeDevice(device_.processor().WithThreads(1));
  RowLoader loader(*helper);
  std::array batches = {Batch(helper->stream(), model_.options().layers),
                        Batch(helper->stream(), model_.options().layers)};
  const auto load = [&](int slot) -> std::optional<SourceRows> {
    const std::optional<std::vector<int32_t>> vertices = next();
    if (!vertices) return std::nullopt;
    const Stopwatch loading;
    batches_.BuildHalo(*vertices, batches[slot]);
    const SourceRows rows = loader.Load(features_, batches[slot], slot);
    helper->stream()->Synchronize();
    seconds_.loading_parts += loading.seconds();
    return rows;
  };
  auto coming = std::async(std::launch::async, load, 0);
  for (int slot = 0;; slot = 1 - slot) {
    const Stopwatch waiting;
    const std::optional<SourceRows> rows = coming.get();
    seconds_.waiting_for_parts += waiting.seconds();
    if (!rows) break;
    coming = std::async(std::launch::async, load, 1 - slot);
    ComputeBatch(batches[slot], *rows, take);
  }
  seconds_.computing += stopwatch.seconds();
}

void Inference::ComputeWithHalo(std::span<const int32_t> vertices, const TakeOutputs& take,
                                const std::function<bool(const Batch&)>& fits) {
  if (timed_) {
    // Only links are asked for so, and their timeline has every vertex.
    std::vector<TimedVertex> wanted;
    for (const int32_t vertex : vertices) wanted.push_back(timed_->timeline().targets.at(vertex));
    AtTimes(wanted, take);
    return;
  }
  kept_kind_ = BatchKind::kHalo;
  if (!kept_) kept_.emplace(device_.stream(), model_.options().layers);
  batches_.BuildHalo(vertices, *kept_);
  if (!fits || fits(*kept_) || vertices.size() == 1) {
    ComputeBatch(*kept_, loader_.Load(features_, *kept_), take);
    return;
  }
  ComputeWithHalo(vertices.first(vertices.size() / 2), take, fits);
  ComputeWithHalo(vertices.subspan(vertices.size() / 2), take, fits);
}

void Inference::ComputeBatch(const Batch& batch, SourceRows features, const TakeOutputs& take) {
  const Matrix logits = model_.Forward(batch, features, Pass::kEvaluation);
  HandOver(batch, logits, model_.hidden(), take);
}

void Inference::LayerwiseInOneBatch(BatchKind kind, const TakeOutputs& take) {
  if (std::exchange(kept_kind_, kind) != kind) kept_.reset();
  if (!kept_) kept_ = batches_.Evaluation(kind);
  if (!std::exchange(reuses_outputs_, false)) {
    SourceRows features = loader_.Load(features_, *kept_);
    const bool is_whole_graph = std::ssize(kept_->fragments) < model_.options().layers;
    if (is_whole_graph) features.index = nullptr;
    kept_logits_ = model_.Forward(*kept_, features, Pass::kEvaluation);
  }
  HandOver(*kept_, kept_logits_, model_.hidden(), take);
}

bool Inference::LayerwiseInSlices(BatchKind kind, const TakeOutputs& take) {
  if (slicing_group_ == nullptr) return false;
  const auto plan =
      SlicedInference::PlanFor(model_.options(), device_.processor(), features_.rows(),
                               activation_budget_.value(), *slicing_group_);
  if (!plan) return false;
  SlicedInference(device_, model_, features_, *plan)
      .Run(batches_, kind, [&](const Batch& batch, Matrix logits, SourceRows hidden) {
        HandOver(batch, logits, hidden, take);
      });
  return true;
}

void Inference::LayerwiseInChunks(BatchKind kind, const TakeOutputs& take) {
  const int layers = model_.options().layers;
  StoredInput below;
  for (int layer = 0; layer < layers; ++layer) {
    const RowStore& own = layer == 0 ? features_ : *below.own;
    StoredInput above = layer + 1 < layers ? MakeInputOf(layer + 1) : StoredInput();
    for (bool more = true; more;) {
      const Batch& batch = batches_.NextChunk(kind);
      more = batch.more;
      const SourceRows messages = loader_.Load(below.messages ? *below.messages : own, batch);
      const LayerInput in{
          below.messages ? loader_.LoadFirst(batch.targets(), own, batch, 1) : messages, messages,
          below.messages.has_value()};
      const Matrix out = model_.EvaluateLayer(layer, batch, in);
      if (above.own) {
        Store(batch, out, *above.own);
      } else {
        HandOver(batch, out, in.own, take);
      }
      if (above.messages) {
        Store(batch, model_.TransformMessages(layer + 1, SourceRows::Of(out), out.rows),
              *above.messages);
      }
      // A part with no vertex in this chunk has copied nothing, so has not waited for its sends.
      device_.stream()->Synchronize();
    }
    below = std::move(above);
  }
}

// The budget goes to the rows that edges read. Those of two layers are held at once.
Inference::StoredInput Inference::MakeInputOf(int layer) const {
  const ModelOptions& model = model_.options();
  const int64_t budget = *activation_budget_ / std::min(2, model.layers - 1);
  const Processor& processor = device_.processor();
  if (!model_.TransformsFirst(layer))
    return {features_.ForSameRows(processor, {model.hidden}, budget), {}};
  return {features_.ForSameRows(processor, {model.hidden}, 0),
          features_.ForSameRows(processor, {model.OutWidth(layer)}, budget)};
}

void Inference::Store(const Batch& batch, Matrix rows, RowStore& store) {
  host_.resize(rows.rows * rows.columns);
  device_.stream()->CopyOut(host_.data(), rows.data, host_.size() * sizeof(float));
  store.Write(batch.input_rows.ToHost(0, rows.rows), host_.data());
}

void Inference::HandOver(const Batch& batch, Matrix logits, SourceRows hidden,
                         const TakeOutputs& take) {
  device_.stream()->Synchronize();
  const Stopwatch taking;
  take({batch, logits, model_.options().layers == 1 ? SourceRows::Of(logits) : hidden});
  seconds_.computing -= taking.seconds();
}

void Inference::ToHost(const TargetOutputs& outputs, bool with_embeddings, const TakeRows& take,
                       bool by_number) {
  constexpr int64_t kBytesAtOnce = int64_t{1} << 20;
  const auto& [batch, logits, embeddings] = outputs;
  std::vector<int64_t> ids = batch.vertex_ids.ToHost(0, logits.rows);
  if (by_number || (timed_ && timed_->timeline().numbers_results)) {
    std::ranges::copy(batch.target_numbers.ToHost(), ids.begin());
  }
  std::vector<int32_t> order(ids.size());
  std::iota(order.begin(), order.end(), 0);
  if (!std::ranges::is_sorted(ids)) {
    std::ranges::sort(order, {}, [&](int32_t row) { return ids[row]; });
  }
  order_.Assign(order);

  const int64_t width = logits.columns + (with_embeddings ? embeddings.width : 0);
  const int64_t most = kBytesAtOnce / (width * sizeof(float) + sizeof(int64_t)) + 1;
  for (int64_t first = 0; first < logits.rows; first += most) {
    const Matrix rows = Shape(staged_, std::min(most, logits.rows - first), width);
    const int32_t* list = order_.data() + first;
    FusedOperations gathers = {
        GatherRows{SourceRows::Of(logits), list, 0, rows.Columns(0, logits.columns)}};
    if (with_embeddings) {
      gathers.emplace_back(
          GatherRows{embeddings, list, 0, rows.Columns(logits.columns, embeddings.width)});
    }
    (host_gatherer_ != nullptr ? *host_gatherer_ : device_).RunFused(gathers);
    std::vector<int64_t> vertices(rows.rows);
    for (int64_t row = 0; row < rows.rows; ++row) vertices[row] = ids[order[first + row]];
    std::vector<float> copied;
    if (host_gatherer_ == nullptr) copied = staged_.ToHost();
    const std::span values(host_gatherer_ == nullptr ? copied.data() : rows.data,
                           rows.rows * width);
    UnscaleOutputs(model_.options().output_scales, width, values);
    take(vertices, values);
  }
}

}  // namespace cleave
