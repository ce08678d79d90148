#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "common/device/tiered_bytes.h"
#include "common/graph/batch.h"
#include "common/graph/precision.h"
#include "worker/devices/device.h"

namespace cleave {

// How one row is stored. Kernels always compute in float32.
struct RowFormat {
  bool operator==(const RowFormat&) const = default;
  int64_t bytes() const { return width * BytesOf(precision); }

  int64_t width;
  Precision precision = Precision::kFp32;
};

// A feature store: a row of features or activations for each vertex of a part. As many as its
// budget holds are cached on the device, and the rest overflow to pinned memory or a scratch file.
// Rows are undefined until written. Any number of threads may read it between writes.
class RowStore {
 public:
  // `hotness` has a number for each row, higher for those that will be read more often, and the
  // hottest are cached. If it is empty, the first rows are.
  RowStore(const Processor& processor, int64_t rows, RowFormat format, DeviceBudget budget,
           std::span<const int32_t> hotness = {});

  // A new store for other values of the same vertices, such as a layer's output. It caches by the
  // hotness that was given to KeepHotness, which the constructor does not keep, to save memory.
  RowStore ForSameRows(const Processor& processor, RowFormat format, int64_t budget_bytes) const {
    return {processor, rows_, format, DeviceBudget::On(processor, budget_bytes), hotness_};
  }
  void KeepHotness(std::vector<int32_t> hotness) { hotness_ = std::move(hotness); }
  const std::vector<int32_t>& hotness() const { return hotness_; }

  // `host` has the values of `rows`, one after another, in this store's format.
  void Write(std::span<const int32_t> rows, const void* host) {
    WriteBytes(rows, host, format_.bytes());
  }
  // Replaces only the first `width` values of each row, which must have been written, as float32.
  void WriteStarts(std::span<const int32_t> rows, const float* host, int64_t width) {
    WriteBytes(rows, host, width * int64_t{sizeof(float)});
  }
  // Sets all rows of a new store to zero. Those in a file take no disk space until written.
  void Clear();

  int64_t rows() const { return rows_; }
  int64_t width() const { return format_.width; }
  // All rows, in order, if they lie on the device as float32, and otherwise null.
  const float* InPlace() const;
  // The operation that gathers `rows`, a list on the device, into `out` as float32.
  LoadRows Load(const int32_t* rows, Matrix out) const;

 private:
  // These take `size` bytes for each row.
  void WriteBytes(std::span<const int32_t> rows, const void* host, int64_t size);
  void WriteRuns(std::span<const int32_t> slots, const std::byte* values, int64_t size);
  void Scatter(std::span<const int32_t> slots, const std::byte* values, int64_t size);

  // Takes scattered rows to an accelerator in one copy, and puts them in their slots there.
  struct Staging {
    std::unique_ptr<Device> device;
    Array<std::byte> values{device->stream()};
    Array<int32_t> slots{device->stream()};
  };

  Processor processor_;
  int64_t rows_;
  RowFormat format_;
  int64_t cached_;  // How many rows.
  TieredBytes bytes_;
  Array<int32_t> slots_;  // Where each row is stored. Empty if they are in order.
  // A copy of that for Write, if the host cannot read the device's memory.
  std::vector<int32_t> host_slots_;
  std::vector<int32_t> hotness_;
  std::optional<Staging> staging_;
};

// Makes a batch's input rows readable by the model. Rows that are InPlace are not copied. Others
// are gathered on a stream of its own, so that they cross to a GPU while it computes the previous
// batch. Work that is queued on the device afterwards waits for them. For use by the device's
// thread.
class RowLoader {
 public:
  // `device` must outlive the loader.
  explicit RowLoader(Device& device);

  // The result is valid while `store` and `batch` are, until the next call with the same `buffer`,
  // which is 0 or 1. The device must have finished with the rows that were in that buffer.
  SourceRows Load(const RowStore& store, const Batch& batch, int64_t buffer = 0) {
    return LoadFirst(batch.input_rows.size(), store, batch, buffer);
  }
  // The same for only the first `count` input rows.
  SourceRows LoadFirst(int64_t count, const RowStore& store, const Batch& batch, int64_t buffer);

 private:
  Device& device_;
  const std::unique_ptr<Device> copier_;
  std::array<Array<float>, 2> buffers_;
};

}  // namespace cleave
