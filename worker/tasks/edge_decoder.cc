#include "worker/tasks/edge_decoder.h"

#include <algorithm>
#include <numeric>

#include "common/graph/limits.h"
#include "worker/inference.h"

namespace cleave {

Matrix EdgeDecoder::Forward(Model& model, const LinkTargets& links, Matrix embeddings,
                            const int32_t* rows) {
  const SourceRows ends =
      model.WithRemoteRows(links.anchors, SourceRows::Of(embeddings), Pass::kTraining, remote_);
  return Decode(model, ends, links.anchors.sources.data(), links.candidates.sources.data(), rows,
                links.anchors.destinations);
}

Matrix EdgeDecoder::Decode(Model& model, SourceRows ends, const int32_t* sources,
                           const int32_t* destinations, const int32_t* rows, int64_t count) {
  using Options = EdgeDecoderOptions;
  Parameters& parameters = model.parameters();
  const int64_t inputs = model.options().edge_decoder->edge_inputs;
  if (hidden_layer_ == nullptr) {
    hidden_layer_ = MakeLinear(device_, parameters, Options::kHidden);
    output_layer_ = MakeLinear(device_, parameters, Options::kOutput);
    if (inputs > 0) skip_ = parameters.BlockOf(Options::kSkipWeights);
    no_bias_.Assign(std::vector<float>(model.options().hidden));
  }
  const int64_t width = ends.width;
  in_ = Shape(in_buffer_, count, Options::kEmbeddingsPerEdge * width + inputs);
  const Matrix own = in_.Columns(Options::kEmbeddingsPerEdge * width, inputs);
  FusedOperations gathers = {GatherRows{ends, sources, 0, in_.Columns(0, width)},
                             GatherRows{ends, destinations, 0, in_.Columns(width, width)},
                             MultiplyElements{in_.Columns(0, width), in_.Columns(width, width),
                                              in_.Columns(2 * width, width)}};
  if (inputs > 0) {
    const SourceRows table{edges_.inputs.data(), nullptr, static_cast<int32_t>(edges_.size()),
                           nullptr, inputs};
    gathers.emplace_back(GatherRows{table, rows, 0, own});
  }
  device_.RunFused(gathers);
  hidden_ = hidden_layer_->Forward(in_, Pass::kTraining, {});
  device_.Run(Activate{no_bias_.data(), Dropout::Of(0), {}, nullptr, hidden_});
  const Matrix out = output_layer_->Forward(hidden_, Pass::kTraining, {});
  if (inputs > 0) {
    device_.Run(MatMul{own, Transposed(parameters.Weights(skip_)), out, 1, /*add=*/true});
  }
  return out;
}

Matrix EdgeDecoder::Backward(Model& model, const LinkTargets& links, Matrix gradient) {
  const int64_t width = model.options().classes;
  if (skip_.rows > 0) {
    device_.Run(SumOuterProducts{gradient, in_.Columns(in_.columns - skip_.columns, skip_.columns),
                                 model.parameters().Gradient(skip_)});
  }
  const Matrix hidden_gradient = output_layer_->Backward(gradient, /*wanted=*/true);
  device_.Run(ActivateBackward{Dropout::Of(0), hidden_, hidden_gradient});
  const Matrix in_gradient = hidden_layer_->Backward(hidden_gradient, /*wanted=*/true);

  const Matrix total = Shape(gradient_, links.anchors.source_count(), width);
  const Matrix scattered = Shape(scattered_, total.rows, width);
  const Matrix products = Shape(products_, in_.rows, width);
  device_.Run(Fill{0, total});
  for (int64_t end = 0; const Fragment* lists : {&links.anchors, &links.candidates}) {
    // Through the product, each end's gradient has a term with the other end's embedding.
    device_.RunFused(
        FusedOperations{MultiplyElements{in_gradient.Columns(2 * width, width),
                                         in_.Columns((1 - end) * width, width), products},
                        AddRows{in_gradient.Columns(end * width, width), nullptr, products}});
    device_.RunFused(
        FusedOperations{AggregateBackward{Edges::Of(*lists), {.sums = true}, products, scattered},
                        AddRows{scattered, nullptr, total}});
    ++end;
  }
  return model.ReturnRemoteGradients(links.anchors, total);
}

void EdgeDecoder::Evaluate(Model& model, bool only_validation, const TakeOutputs& take) {
  std::vector<int32_t> rows;
  for (int32_t row = 0; row < edges_.size(); ++row) {
    if (!only_validation || edges_.splits[row] == Split::kValidation) rows.push_back(row);
  }
  if (inference_ != nullptr) {
    EvaluateInTime(model, std::move(rows), take);
  } else {
    EvaluateAccumulated(model, std::move(rows), take);
  }
}

void EdgeDecoder::DecodeTile(Model& model, std::span<const int32_t> rows,
                             std::span<const float> ends, const TakeOutputs& take) {
  const int64_t count = std::ssize(rows);
  std::vector<int32_t> lists(2 * count);
  std::iota(lists.begin(), lists.end(), 0);
  lists.insert(lists.end(), rows.begin(), rows.end());
  ends_.Assign(ends);
  lists_.Assign(lists);
  const int32_t* first = lists_.data();
  take(rows, Decode(model, SourceRows::Of(Shape(ends_, 2 * count, model.options().classes)), first,
                    first + count, first + 2 * count, count));
}

// The sources' embeddings pass by every worker, a block at a time, so none holds them all.
void EdgeDecoder::EvaluateAccumulated(Model& model, std::vector<int32_t> rows,
                                      const TakeOutputs& take) {
  constexpr int64_t kFloatsPerBlock = int64_t{1} << 20;
  const int64_t width = model.options().classes;
  embeddings_.Sort();
  std::erase_if(rows,
                [&](int32_t row) { return embeddings_.Of(edges_.DestinationOf(row)).empty(); });
  const auto source_of = [&](int32_t row) { return edges_.sources[row]; };
  std::ranges::stable_sort(rows, {}, source_of);

  std::span<const int32_t> left = rows;
  for (int32_t begin = 0, end = 0; begin < edges_.vertices; begin = end) {
    end = static_cast<int32_t>(
        std::min<int64_t>(edges_.vertices, begin + kFloatsPerBlock / width + 1));
    std::vector<int32_t> sources(end - begin);
    std::iota(sources.begin(), sources.end(), begin);
    const std::vector<float> block = embeddings_.Gather(sources, width, collectives_);
    while (const int64_t count =
               std::min(kEdgesDecodedAtOnce,
                        std::ranges::lower_bound(left, end, {}, source_of) - left.begin())) {
      const std::span tile = left.first(count);
      left = left.subspan(count);
      std::vector<float> ends(2 * count * width);
      for (int64_t i = 0; i < count; ++i) {
        std::copy_n(&block[(source_of(tile[i]) - begin) * width], width, &ends[i * width]);
        std::copy_n(embeddings_.Of(edges_.DestinationOf(tile[i])).begin(), width,
                    &ends[(count + i) * width]);
      }
      DecodeTile(model, tile, ends, take);
    }
  }
  embeddings_ = VertexEmbeddings();
}

// In each round every worker names the ends of its next edges, and all compute them together.
void EdgeDecoder::EvaluateInTime(Model& model, std::vector<int32_t> rows, const TakeOutputs& take) {
  const ProcessGroupOptions& group = collectives_.options();
  const int64_t width = model.options().classes;
  const int64_t most = kEdgesDecodedAtOnce / group.workers + 1;
  std::ranges::stable_sort(rows, {}, [&](int32_t row) { return edges_.times[row]; });
  const size_t replicas = group.workers / group.parts;
  const size_t replica = group.rank / group.parts;
  const size_t first = rows.size() * replica / replicas;
  auto left = std::span(rows).subspan(first, rows.size() * (replica + 1) / replicas - first);
  while (true) {
    const std::span tile = left.first(std::min(most, std::ssize(left)));
    left = left.subspan(tile.size());
    std::vector<std::array<int64_t, 3>> own;  // A cut-off, a vertex, and who asks for it.
    for (const int32_t row : tile)
      own.push_back({edges_.times[row], edges_.sources[row], group.rank});
    for (const int32_t row : tile) {
      own.push_back({edges_.times[row], edges_.DestinationOf(row), group.rank});
    }
    std::vector<TimedVertex> wanted;
    int64_t earlier = 0;
    for (const auto [cutoff, vertex, rank] : collectives_.AllGather(own)) {
      wanted.push_back({cutoff, static_cast<int32_t>(vertex)});
      earlier += rank < group.rank ? 1 : 0;
    }
    if (wanted.empty()) return;
    const std::vector<float> all = inference_->GatherAtTimes(wanted);
    if (tile.empty()) continue;
    DecodeTile(model, tile, std::span(all).subspan(earlier * width, own.size() * width), take);
  }
}

void EdgeDecoder::Predict(Model& model, const TakeRows& take, const TakeOutputs& also) {
  Evaluate(model, /*only_validation=*/false, [&](std::span<const int32_t> rows, Matrix outputs) {
    if (also) also(rows, outputs);
    std::vector<int64_t> keys;
    for (const int32_t row : rows) keys.push_back(edges_.keys[row]);
    take(keys, InTargetUnits(model, outputs));
  });
}

std::vector<float> EdgeDecoder::PredictRows(Model& model, std::span<const int32_t> rows,
                                            std::span<const float> ends) {
  std::vector<float> values;
  DecodeTile(model, rows, ends, [&](std::span<const int32_t> /*rows*/, Matrix outputs) {
    values = InTargetUnits(model, outputs);
  });
  return values;
}

std::vector<float> EdgeDecoder::InTargetUnits(const Model& model, Matrix outputs) {
  std::vector<float> values(outputs.rows * outputs.columns);
  device_.stream()->CopyOut(values.data(), outputs.data, values.size() * sizeof(float));
  UnscaleOutputs(model.options().output_scales, outputs.columns, values);
  return values;
}

}  // namespace cleave
