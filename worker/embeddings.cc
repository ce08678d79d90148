#include "worker/embeddings.h"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

namespace cleave {
namespace {

// A row of zeros for each slot. The slots whose input rows are the hottest are cached.
RowStore MakeOptimizerState(const Processor& processor, const LearnedRows& learned,
                            const RowStore& inputs, int64_t width, int64_t budget_bytes) {
  std::vector<int32_t> hotness(inputs.hotness().empty() ? 0 : learned.size());
  for (size_t slot = 0; slot < hotness.size(); ++slot) {
    hotness[slot] = inputs.hotness()[learned.rows()[slot]];
  }
  RowStore state(processor, learned.size(), {width}, DeviceBudget::On(processor, budget_bytes),
                 hotness);
  state.Clear();
  return state;
}

// Only for a store that is InPlace, and that the caller may write.
float* WritableRows(RowStore& store) { return const_cast<float*>(store.InPlace()); }

// Appends the first `count` values of row `row` of `table`, whose rows are `stride` apart.
void AppendRowOf(std::span<const float> table, int64_t row, int64_t stride, int64_t count,
                 std::vector<float>& out) {
  const std::span values = table.subspan(row * stride, count);
  out.insert(out.end(), values.begin(), values.end());
}

}  // namespace

Embeddings::Embeddings(Device& device, const LearnedRows& learned, RowStore& inputs,
                       const OptimizerOptions& optimizer, int64_t budget_bytes)
    : device_(device),
      learned_(learned),
      inputs_(inputs),
      optimizer_(optimizer),
      width_(learned.options().width),
      states_(static_cast<int32_t>(StateNames(optimizer.type).size())),
      state_rows_(std::max(states_, 1)),
      state_(MakeOptimizerState(device.processor(), learned, inputs, state_rows_ * width_,
                                budget_bytes)),
      // The best rows are seldom read, so an accelerator leaves them all in the host's memory.
      best_budget_(device.processor().capabilities().is_host
                       ? std::max<int64_t>(
                             0, budget_bytes - state_.rows() * RowFormat{state_.width()}.bytes())
                       : 0),
      in_place_(inputs.InPlace() != nullptr && state_.InPlace() != nullptr) {
  std::vector<int32_t> slots(inputs.rows(), -1);
  for (int32_t slot = 0; const int32_t row : learned.rows()) slots[row] = slot++ * state_rows_;
  slots_.Assign(slots);
  if (!in_place_ && !device.processor().capabilities().is_host) host_slots_ = std::move(slots);
}

SparseGradient Embeddings::GradientOf(const Batch& batch, Matrix gradient) {
  if (batch.distinct_rows.size() == 0) {
    return {gradient.Columns(0, width_), batch.input_rows.data(), slots_.data()};
  }
  const Matrix summed = Shape(summed_, batch.distinct_rows.size(), gradient.columns);
  device_.Run(
      Aggregate{Edges::Of(batch.repeats), {.sums = true}, SourceRows::Of(gradient), summed});
  return {summed.Columns(0, width_), batch.distinct_rows.data(), slots_.data()};
}

void Embeddings::Update(const SparseGradient& gradient, int64_t step) {
  if (learned_.size() == 0 || gradient.values.rows == 0) return;
  if (std::exchange(is_best_, false)) {
    RowStore& best = MakeBest();
    ForEachChunkOfSlots(0, learned_.size(), inputs_.width(), [&](std::span<const int32_t> slots) {
      best.Write(slots, ReadPresent(slots).data());
    });
  }
  if (!in_place_) {
    // The rows are distinct, so chunks give the same bits, and bound the copies that paging makes.
    const auto update = [&](std::span<const int32_t> places) {
      const int32_t first = places.front();
      UpdatePaged(
          {gradient.values.Rows(first, std::ssize(places)), gradient.rows + first, gradient.slots},
          step);
    };
    ForEachChunkOfSlots(0, gradient.values.rows, std::max(state_.width(), inputs_.width()), update);
    return;
  }
  const Matrix table{WritableRows(inputs_), inputs_.rows(), inputs_.width(), inputs_.width()};
  SparseStep(optimizer_, step, gradient, table, WritableRows(state_), device_);
}

// It waits for the device and for its writes, so the next batch loads rows that have this update.
void Embeddings::UpdatePaged(const SparseGradient& gradient, int64_t step) {
  std::vector<int32_t> rows(gradient.values.rows);
  device_.stream()->CopyOut(rows.data(), gradient.rows, rows.size() * sizeof(int32_t));
  const int32_t* slot_of = host_slots_.empty() ? slots_.data() : host_slots_.data();
  // The kernel sees a table of just the loaded rows, counted from 1. Its row 0 stands for all that
  // are not learned, and is never touched.
  std::vector<int32_t> slots = {0};
  std::vector<int32_t> loaded_slots = {-1};
  for (int32_t& row : rows) {
    const int32_t slot = slot_of[row];
    row = slot < 0 ? 0 : static_cast<int32_t>(slots.size());
    if (slot < 0) continue;
    slots.push_back(slot / state_rows_);
    loaded_slots.push_back(row * state_rows_);
  }
  const int64_t count = std::ssize(slots) - 1;
  if (count == 0) return;
  loaded_rows_.Assign(rows);
  loaded_slots_.Assign(loaded_slots);
  const Matrix table = Load(inputs_, learned_.RowsOf(slots), loaded_inputs_);
  const Matrix state = Load(state_, slots, loaded_state_);
  SparseStep(optimizer_, step, {gradient.values, loaded_rows_.data(), loaded_slots_.data()}, table,
             state.data, device_);
  const std::span updated = std::span<const int32_t>(slots).subspan(1);
  learned_.Write(updated, ToHost(table.Rows(1, count), width_), inputs_);
  state_.Write(updated, ToHost(state.Rows(1, count), state.columns).data());
}

Matrix Embeddings::Load(const RowStore& store, std::span<const int32_t> rows,
                        Array<float>& buffer) {
  list_.Assign(rows);
  const Matrix loaded = Shape(buffer, std::ssize(rows), store.width());
  device_.Run(store.Load(list_.data(), loaded));
  return loaded;
}

std::vector<float> Embeddings::ToHost(Matrix rows, int64_t width) {
  std::vector<float> values(rows.rows * rows.columns);
  device_.stream()->CopyOut(values.data(), rows.data, values.size() * sizeof(float));
  for (int64_t row = 1; width < rows.columns && row < rows.rows; ++row) {
    const float* from = &values[row * rows.columns];
    std::copy(from, from + width, &values[row * width]);
  }
  values.resize(rows.rows * width);
  return values;
}

std::vector<float> Embeddings::ReadPresent(std::span<const int32_t> slots) {
  return ToHost(Load(inputs_, learned_.RowsOf(slots), loaded_inputs_), width_);
}

// Before the first validation, those are the present ones.
std::vector<float> Embeddings::ReadBest(std::span<const int32_t> slots) {
  if (is_best_ || !best_) return ReadPresent(slots);
  return ToHost(Load(*best_, slots, loaded_inputs_), width_);
}

RowStore& Embeddings::MakeBest() {
  if (best_) return *best_;
  const Processor& processor = device_.processor();
  return best_.emplace(processor, learned_.size(), RowFormat{width_},
                       DeviceBudget::On(processor, best_budget_));
}

void Embeddings::UseBest() {
  if (is_best_ || !best_) return;
  ForEachChunkOfSlots(0, learned_.size(), width_, [&](std::span<const int32_t> slots) {
    learned_.Write(slots, ReadBest(slots), inputs_);
  });
  is_best_ = true;
}

void Embeddings::Save(const TakeRecords& take) {
  std::vector<float> records;
  const int64_t widest = std::max(record_floats(), inputs_.width());
  ForEachChunkOfSlots(0, learned_.size(), widest, [&](std::span<const int32_t> slots) {
    const int64_t state_width = states_ * width_;
    const std::vector<float> present = ReadPresent(slots);
    const std::vector<float> state = ToHost(Load(state_, slots, loaded_state_), state_width);
    const std::vector<float> best = is_best_ || !best_ ? present : ReadBest(slots);
    records.clear();
    for (int64_t i = 0; i < std::ssize(slots); ++i) {
      records.push_back(std::bit_cast<float>(learned_.vertices()[slots[i]]));
      AppendRowOf(present, i, width_, width_, records);
      AppendRowOf(state, i, state_width, state_width, records);
      AppendRowOf(best, i, width_, width_, records);
    }
    take(records);
  });
}

void Embeddings::Restore(const std::function<void(const TakeRecords&)>& read, bool has_best) {
  int64_t found = 0;
  const int64_t stride = record_floats();
  read([&](std::span<const float> records) {
    std::vector<int32_t> slots;
    std::vector<float> present;
    std::vector<float> state;
    std::vector<float> best;
    for (int64_t i = 0; i < std::ssize(records) / stride; ++i) {
      const auto vertex = std::bit_cast<int32_t>(records[i * stride]);
      const int64_t slot = learned_.SlotFrom(vertex);
      if (slot == learned_.size() || learned_.vertices()[slot] != vertex) continue;
      slots.push_back(static_cast<int32_t>(slot));
      AppendRowOf(records.subspan(1), i, stride, width_, present);
      AppendRowOf(records.subspan(1 + width_), i, stride, state_.width(), state);
      AppendRowOf(records.subspan(stride - width_), i, stride, width_, best);
    }
    if (slots.empty()) return;
    learned_.Write(slots, present, inputs_);
    state_.Write(slots, state.data());
    if (has_best) MakeBest().Write(slots, best.data());
    found += std::ssize(slots);
  });
  if (found != learned_.size()) throw std::runtime_error("the checkpoint lacks some embeddings");
}

void Embeddings::Export(const TakeRecords& take) {
  std::vector<float> records;
  ForEachChunkOfSlots(0, learned_.size(), inputs_.width(), [&](std::span<const int32_t> slots) {
    const std::vector<float> best = ReadBest(slots);
    records.clear();
    for (int64_t i = 0; i < std::ssize(slots); ++i) {
      records.push_back(std::bit_cast<float>(learned_.vertices()[slots[i]]));
      AppendRowOf(best, i, width_, width_, records);
    }
    take(records);
  });
}

}  // namespace cleave
