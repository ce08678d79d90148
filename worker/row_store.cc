#include "worker/row_store.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

namespace cleave {
namespace {

// Gives the `cached` hottest rows the first slots. Hot and cold rows each keep their order, so that
// a range of rows can be written with few copies.
std::vector<int32_t> HotRowsFirst(std::span<const int32_t> hotness, int64_t cached) {
  std::vector<int32_t> slots(hotness.begin(), hotness.end());
  std::ranges::nth_element(slots, slots.begin() + cached, std::greater());
  const int32_t threshold = slots[cached];
  int64_t ties =
      cached - std::ranges::count_if(hotness, [&](int32_t own) { return own > threshold; });
  int32_t next_hot = 0;
  auto next_cold = static_cast<int32_t>(cached);
  for (size_t row = 0; row < hotness.size(); ++row) {
    const bool hot = hotness[row] > threshold || (hotness[row] == threshold && ties-- > 0);
    slots[row] = hot ? next_hot++ : next_cold++;
  }
  return slots;
}

}  // namespace

RowStore::RowStore(const Processor& processor, int64_t rows, RowFormat format, DeviceBudget budget,
                   std::span<const int32_t> hotness)
    : rows_(rows),
      format_(format),
      cached_(std::min(rows, budget.bytes / format.bytes())),
      bytes_(processor, rows * format.bytes(), {cached_ * format.bytes(), budget.overflows_to_file},
             0),
      slots_(MakeStream(processor)) {
  if (cached_ == 0 || cached_ == rows || hotness.empty()) return;
  std::vector<int32_t> slots = HotRowsFirst(hotness, cached_);
  slots_.Assign(slots);
  if (!processor.capabilities().is_host) host_slots_ = std::move(slots);
}

void RowStore::Write(std::span<const int32_t> rows, const void* host) {
  const int32_t* slots = host_slots_.empty() ? slots_.data() : host_slots_.data();
  std::vector<std::pair<int32_t, int64_t>> order(rows.size());
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    order[i] = {slots != nullptr ? slots[rows[i]] : rows[i], i};
  }
  const int64_t size = format_.bytes();
  const auto* values = static_cast<const std::byte*>(host);
  std::vector<std::byte> sorted;
  if (!std::ranges::is_sorted(order)) {
    std::ranges::sort(order);
    sorted.resize(order.size() * size);
    for (size_t i = 0; i < order.size(); ++i) {
      std::memcpy(&sorted[i * size], values + order[i].second * size, size);
    }
    values = sorted.data();
  }
  // Each write is a system call or a copy to a GPU, so neighbouring slots share one.
  for (int64_t first = 0, end = 1; first < std::ssize(order); first = end++) {
    while (end < std::ssize(order) && order[end].first == order[end - 1].first + 1) ++end;
    bytes_.Write(order[first].first * size, values + first * size, (end - first) * size);
  }
}

const float* RowStore::InPlace() const {
  if (cached_ < rows_ || format_.precision != Precision::kFp32) return nullptr;
  return reinterpret_cast<const float*>(bytes_.view().near);
}

LoadRows RowStore::Load(const int32_t* rows, Matrix out) const {
  return {bytes_.view(), format_.precision, slots_.data(), rows, out};
}

RowLoader::RowLoader(Device& device)
    : device_(device),
      copier_(MakeDevice(device.processor())),
      buffers_{Array<float>(copier_->stream()), Array<float>(copier_->stream())} {}

SourceRows RowLoader::LoadFirst(int64_t count, const RowStore& store, const Batch& batch,
                                int64_t buffer) {
  const int32_t* rows = batch.input_rows.data();
  if (const float* all = store.InPlace()) {
    return {all, rows, static_cast<int32_t>(count), nullptr, store.width()};
  }
  const Matrix loaded = Shape(buffers_[buffer], count, store.width());
  copier_->Run(store.Load(rows, loaded));
  device_.stream()->WaitEvent(copier_->stream()->RecordEvent());
  return SourceRows::Of(loaded);
}

}  // namespace cleave
