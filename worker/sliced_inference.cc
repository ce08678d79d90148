#include "worker/sliced_inference.h"

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <span>
#include <utility>

#include "common/model/column_slices.h"

namespace cleave {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);

void StoreBlock(const int32_t* rows, Matrix values, RowStore& store) {
  store.Write(std::span(rows, values.rows), values.data);
}

// Aggregates that wait in a file for their last slice. Each block has a range of it, in which its
// slices follow each other.
class EarlierSlices {
 public:
  // They have `columns` in all.
  explicit EarlierSlices(int64_t columns)
      : columns_(columns), file_(std::filesystem::temp_directory_path()) {}

  // `first_row` counts the destinations of earlier blocks. `values` is contiguous.
  void Write(int64_t first_row, int64_t first_column, Matrix values) {
    file_.Write(Offset(first_row, first_column, values), values.data, Bytes(values));
  }
  void Read(int64_t first_row, int64_t first_column, Matrix values) const {
    file_.Read(Offset(first_row, first_column, values), values.data, Bytes(values));
  }

 private:
  static int64_t Bytes(Matrix values) { return values.rows * values.columns * kFloatBytes; }
  int64_t Offset(int64_t first_row, int64_t first_column, Matrix values) const {
    return (first_row * columns_ + first_column * values.rows) * kFloatBytes;
  }

  const int64_t columns_;
  ScratchFile file_;
};

}  // namespace

std::optional<SlicedInference::Plan> SlicedInference::PlanFor(const ModelOptions& model,
                                                              const Processor& processor,
                                                              int64_t rows, int64_t budget,
                                                              Collectives& collectives) {
  // With fewer columns, the passes over the edges would cost more than paging rows does.
  constexpr int64_t kFewestColumns = 8;
  // Blocks get this fraction of the budget, and gain nothing from more than that many bytes.
  constexpr int64_t kBlockDivisor = 8;
  constexpr int64_t kMostBlockBytes = 64 << 20;
  // A destination has a row in a few buffers here and in the model, and two in each layer.
  constexpr int64_t kRowsPerDestination = 8;
  // An edge has a source and a weight, in vectors that may have grown to twice their size.
  constexpr int64_t kBytesPerEdge = 24;
  if (!AggregatesByColumn(model)) return std::nullopt;

  const int64_t block_bytes = std::min(budget / kBlockDivisor, kMostBlockBytes);
  const int64_t own_width =
      processor.capabilities().is_host
          ? (budget - block_bytes) / (std::max<int64_t>(rows, 1) * kFloatBytes)
          : 0;
  const int64_t width = std::ranges::min(collectives.AllGather<int64_t>({own_width}));
  if (width < std::min(kFewestColumns, model.hidden)) return std::nullopt;
  const int64_t widest = std::max({model.features, model.hidden, model.classes});
  const int64_t destination_bytes =
      (kRowsPerDestination + int64_t{2} * model.layers) * widest * kFloatBytes;
  // A quarter of a block is for its edges.
  const EdgeBlocks::Size block = {block_bytes / 4 * 3 / destination_bytes + 1,
                                  block_bytes / 4 / kBytesPerEdge + 1};
  return Plan{width, own_width - std::min(width, widest), block};
}

SlicedInference::SlicedInference(Device& device, Model& model, const RowStore& features, Plan plan)
    : device_(device), model_(model), features_(features), plan_(plan) {
  // An array that grows takes more than it is asked for.
  int64_t widest = 0;
  for (int layer = 0; layer < model.options().layers; ++layer) {
    widest = std::max(widest, SliceWidth(layer));
  }
  slice_.Resize(features.rows() * widest);
}

void SlicedInference::Run(BatchSource& batches, BatchKind kind, const Take& take) {
  const ModelOptions& options = model_.options();
  std::optional<EdgeBlocks> blocks;
  std::optional<RowStore> own;
  std::optional<RowStore> messages;
  if (model_.TransformsFirst(0)) messages = TransformFeatures();
  for (int layer = 0; layer < options.layers; ++layer) {
    if (!blocks || !blocks->serves_every_layer()) {
      blocks.emplace(batches, kind, features_.rows(), plan_.block, device_.stream());
    }
    const RowStore& rows = own ? *own : features_;
    const Input in{rows, messages ? *messages : rows};
    if (layer + 1 == options.layers) return ComputeLayer(layer, in, *blocks, take);

    RowStore outputs = MakeStore(options.hidden);
    std::optional<RowStore> transformed;
    if (model_.TransformsFirst(layer + 1)) transformed = MakeStore(MessageWidth(layer + 1));
    ComputeLayer(layer, in, *blocks, [&](const Batch& batch, Matrix out, SourceRows /*in*/) {
      StoreBlock(batch.input_rows.data(), out, outputs);
      if (!transformed) return;
      StoreBlock(batch.input_rows.data(),
                 model_.TransformMessages(layer + 1, SourceRows::Of(out), out.rows), *transformed);
    });
    own = std::move(outputs);
    messages = std::move(transformed);
  }
}

int64_t SlicedInference::MessageWidth(int layer) const {
  const ModelOptions& options = model_.options();
  return model_.TransformsFirst(layer) ? options.OutWidth(layer) : options.InWidth(layer);
}

// As few slices as fit, of about equal width, and of whole cache lines if that fits too.
int64_t SlicedInference::SliceWidth(int layer) const {
  constexpr int64_t kLineFloats = 16;
  const int64_t columns = MessageWidth(layer);
  const int64_t slices = (columns - 1) / plan_.slice_width + 1;
  const int64_t even = (columns - 1) / slices + 1;
  const int64_t aligned = ((even - 1) / kLineFloats + 1) * kLineFloats;
  return slices > 1 && aligned <= plan_.slice_width ? aligned : even;
}

// In memory if the budget holds the inputs and outputs of any layer, and otherwise wholly in a
// file.
RowStore SlicedInference::MakeStore(int64_t width) const {
  const ModelOptions& options = model_.options();
  int64_t messages = 0;
  for (int layer = 0; layer < options.layers; ++layer) {
    if (model_.TransformsFirst(layer)) messages += MessageWidth(layer);
  }
  const bool fits =
      std::min(2, options.layers - 1) * options.hidden + messages <= plan_.spare_width;
  return features_.ForSameRows(device_.processor(), {width},
                               fits ? features_.rows() * width * kFloatBytes : 0);
}

void SlicedInference::ForEachRange(const RowStore& store,
                                   const std::function<void(int64_t, const LoadRows&)>& visit) {
  for (int64_t first = 0; first < store.rows(); first += plan_.block.destinations) {
    const int64_t count = std::min(plan_.block.destinations, store.rows() - first);
    int32_t* rows = range_.Resize(count);
    std::iota(rows, rows + count, static_cast<int32_t>(first));
    visit(first, store.Load(rows, Shape(loaded_, count, store.width())));
  }
}

RowStore SlicedInference::TransformFeatures() {
  RowStore messages = MakeStore(MessageWidth(0));
  ForEachRange(features_, [&](int64_t /*first*/, const LoadRows& load) {
    device_.Run(load);
    StoreBlock(load.list, model_.TransformMessages(0, SourceRows::Of(load.out), load.out.rows),
               messages);
  });
  return messages;
}

void SlicedInference::ComputeLayer(int layer, Input in, EdgeBlocks& blocks, const Take& take) {
  const int64_t columns = MessageWidth(layer);
  const int64_t width = SliceWidth(layer);
  const int64_t last_slice = (columns - 1) / width * width;
  EarlierSlices earlier(last_slice);
  for (int64_t column = 0; column < last_slice; column += width) {
    const Matrix slice = LoadSlice(in.messages, column, width);
    for (int64_t index = 0, first = 0; index < blocks.count(); ++index) {
      const Fragment& fragment = blocks.Read(index).fragments.front();
      const Matrix out = Shape(loaded_, fragment.destinations, width);
      AggregateSlice(fragment, slice, out);
      earlier.Write(first, column, out);
      first += out.rows;
    }
  }
  const Matrix slice = LoadSlice(in.messages, last_slice, columns - last_slice);
  for (int64_t index = 0, first = 0; index < blocks.count(); ++index) {
    const Batch& block = blocks.Read(index);
    const int64_t count = block.targets();
    const Matrix messages = Shape(messages_, 2 * count, columns);
    const Matrix aggregates = messages.Rows(count, count);
    for (int64_t column = 0; column < last_slice; column += width) {
      const Matrix values = Shape(loaded_, count, width);
      earlier.Read(first, column, values);
      device_.Run(
          GatherRows{SourceRows::Of(values), nullptr, 0, aggregates.Columns(column, width)});
    }
    AggregateSlice(block.fragments.front(), slice, aggregates.Columns(last_slice, slice.columns));
    FinishBlock(layer, in, block, messages, take);
    first += count;
  }
}

Matrix SlicedInference::LoadSlice(const RowStore& store, int64_t first_column, int64_t width) {
  const Matrix slice = Shape(slice_, store.rows(), width);
  ForEachRange(store, [&](int64_t first, const LoadRows& load) {
    SourceRows from = SourceRows::Of(load.out);
    from.local += first_column;
    device_.RunFused(
        FusedOperations{load, GatherRows{from, nullptr, 0, slice.Rows(first, load.out.rows)}});
  });
  return slice;
}

void SlicedInference::AggregateSlice(const Fragment& fragment, Matrix slice, Matrix out) {
  const FusedStages& stages = *FusedStagesOf(*model_.options().type);
  const SourceRows from =
      model_.WithRemoteRows(fragment, SourceRows::Of(slice), Pass::kEvaluation, remote_);
  const Edges edges = Edges::Of(fragment);
  if (stages.takes_maximum()) {
    device_.Run(AggregateMax{edges, from, out, argmax_.Resize(out.rows * out.columns)});
    return;
  }
  const bool sums = stages.aggregation == FusedStages::Aggregation::kSum;
  device_.Run(Aggregate{edges, {fragment.weights.data(), 1, sums}, from, out});
}

void SlicedInference::FinishBlock(int layer, Input in, const Batch& block, Matrix messages,
                                  const Take& take) {
  const int32_t count = block.targets();
  const int32_t* rows = block.input_rows.data();
  // A fragment's first sources are its destinations.
  Matrix own = messages.Rows(0, count);
  device_.Run(in.messages.Load(rows, own));
  const bool transformed = model_.TransformsFirst(layer);
  if (transformed) {
    own = Shape(loaded_, count, in.own.width());
    device_.Run(in.own.Load(rows, own));
  }

  one_neighbor_.input_rows.Assign(std::span(rows, count));
  one_neighbor_.vertex_ids.Assign(std::span(block.vertex_ids.data(), count));
  Fragment& fragment = one_neighbor_.fragments.front();
  fragment.destinations = count;
  fragment.local_sources = 2 * count;
  int64_t* offsets = fragment.offsets.Resize(count + 1);
  std::iota(offsets, offsets + count + 1, 0);
  int32_t* sources = fragment.sources.Resize(count);
  std::iota(sources, sources + count, count);
  fragment.send_counts.assign(block.fragments.front().send_counts.size(), 0);
  fragment.receive_counts = fragment.send_counts;
  const Matrix out = model_.EvaluateLayer(
      layer, one_neighbor_, {SourceRows::Of(own), SourceRows::Of(messages), transformed});
  take(one_neighbor_, out, SourceRows::Of(own));
}

}  // namespace cleave
