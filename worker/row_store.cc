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

// Sorts `slots`, and returns their `size` bytes of values each in that order.
std::vector<std::byte> SortBySlot(std::span<int32_t> slots, const std::byte* values, int64_t size) {
  std::vector<std::pair<int32_t, int64_t>> order(slots.size());
  for (int64_t i = 0; i < std::ssize(slots); ++i) order[i] = {slots[i], i};
  std::ranges::sort(order);
  std::vector<std::byte> sorted(order.size() * size);
  for (size_t i = 0; i < order.size(); ++i) {
    slots[i] = order[i].first;
    std::memcpy(&sorted[i * size], values + order[i].second * size, size);
  }
  return sorted;
}

}  // namespace

RowStore::RowStore(const Processor& processor, int64_t rows, RowFormat format, DeviceBudget budget,
                   std::span<const int32_t> hotness)
    : processor_(processor),
      rows_(rows),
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

void RowStore::WriteBytes(std::span<const int32_t> rows, const void* host, int64_t size) {
  const int32_t* slot_of = host_slots_.empty() ? slots_.data() : host_slots_.data();
  std::vector<int32_t> slots(rows.begin(), rows.end());
  if (slot_of != nullptr) {
    for (int32_t& slot : slots) slot = slot_of[slot];
  }
  const auto* values = static_cast<const std::byte*>(host);
  std::vector<std::byte> sorted;
  if (!std::ranges::is_sorted(slots)) {
    sorted = SortBySlot(slots, values, size);
    values = sorted.data();
  }
  // Every copy to an accelerator waits, so rows go there directly only if one copy takes them all.
  const int64_t cached = std::ranges::lower_bound(slots, cached_) - slots.begin();
  const bool scatters = !processor_.capabilities().is_host && cached > 1 &&
                        (size < format_.bytes() || slots[cached - 1] - slots[0] >= cached);
  const int64_t scattered = scatters ? cached : 0;
  if (scatters) Scatter(std::span(slots).first(scattered), values, size);
  WriteRuns(std::span(slots).subspan(scattered), values + scattered * size, size);
}

// A write may be a system call, so whole rows in neighbouring slots share one.
void RowStore::WriteRuns(std::span<const int32_t> slots, const std::byte* values, int64_t size) {
  const bool whole = size == format_.bytes();
  for (int64_t first = 0, end = 1; first < std::ssize(slots); first = end++) {
    while (whole && end < std::ssize(slots) && slots[end] == slots[end - 1] + 1) ++end;
    bytes_.Write(slots[first] * format_.bytes(), values + first * size, (end - first) * size);
  }
}

void RowStore::Scatter(std::span<const int32_t> slots, const std::byte* values, int64_t size) {
  constexpr int64_t kStagedBytes = int64_t{1} << 20;
  constexpr int64_t kUnit = sizeof(uint16_t);
  if (!staging_) staging_.emplace(Staging{MakeDevice(processor_)});
  auto& [device, staged, staged_slots] = *staging_;
  const int64_t most = kStagedBytes / size + 1;
  for (int64_t first = 0; first < std::ssize(slots); first += most) {
    const int64_t count = std::min(most, std::ssize(slots) - first);
    staged.Assign(std::span(values + first * size, count * size));
    staged_slots.Assign(slots.subspan(first, count));
    device->Run(StoreRows{reinterpret_cast<const uint16_t*>(staged.data()), count, size / kUnit,
                          staged_slots.data(), reinterpret_cast<uint16_t*>(bytes_.near()),
                          format_.bytes() / kUnit});
  }
  device->stream()->Synchronize();
}

void RowStore::Clear() {
  constexpr int64_t kZerosAtOnce = int64_t{1} << 20;
  const std::vector<std::byte> zeros(std::min(kZerosAtOnce, bytes_.size()));
  const TieredView view = bytes_.view();
  const int64_t in_memory = view.file != nullptr ? view.near_end : bytes_.size();
  for (int64_t done = 0; done < in_memory; done += kZerosAtOnce) {
    bytes_.Write(done, zeros.data(), std::min(kZerosAtOnce, in_memory - done));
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
