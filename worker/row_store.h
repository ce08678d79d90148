#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "common/graph/batch.h"
#include "common/graph/precision.h"
#include "common/device/tiered_bytes.h"
#include "worker/devices/device.h"

namespace cleave {

struct RowFormat {
  bool operator==(const RowFormat&) const = default;
  int64_t bytes() const { return width * BytesOf(precision); }

  int64_t width;
  Precision precision = Precision::kFp32;
};

// A row of features or activations for each vertex of a part. The hottest that fit its room are
// cached on the device, and the rest overflow.
class RowStore {
 public:
  // `heat` ranks the rows by how often they will be read. Without it, the first are cached.
  RowStore(const Processor& processor, int64_t rows, RowFormat format, DeviceBudget room,
           std::span<const int32_t> heat = {});

  // Another value for each of these rows, of which the same are the hottest.
  RowStore Like(const Processor& processor, RowFormat format, int64_t room_bytes) const {
    return {processor, rows_, format, DeviceBudget::On(processor, room_bytes), heat_};
  }
  // Keeps `heat` for that.
  void Rank(std::vector<int32_t> heat) { heat_ = std::move(heat); }

  // `host` has the values of `rows`, one after another, in this store's format.
  void Write(std::span<const int32_t> rows, const void* host);

  // Replaces only the first values of one row. The store must be InPlace.
  void WriteStart(int32_t row, std::span<const float> values) {
    bytes_.Write(row * format_.bytes(), values.data(), values.size_bytes());
  }

  int64_t rows() const { return rows_; }
  int64_t width() const { return format_.width; }
  // All rows, if they lie on the device as float32, and otherwise null.
  const float* InPlace() const;
  LoadRows Load(const int32_t* rows, Matrix out) const;

 private:
  int64_t rows_;
  RowFormat format_;
  int64_t cached_;
  TieredBytes bytes_;
  Array<int32_t> slots_;  // By row. Empty if each lies in its own place.
  // The same on the host, where the device's memory is not that.
  std::vector<int32_t> host_slots_;
  std::vector<int32_t> heat_;
};

// Readies each batch's input rows for the model. On a GPU it copies them on a stream of its own, so
// they cross while the previous batch is computed.
class RowLoader {
 public:
  // `device` must outlive the loader.
  explicit RowLoader(Device& device);

  // The result lies in one of two buffers, with whose earlier rows the device must have finished.
  SourceRows Load(const RowStore& store, const Batch& batch, int64_t buffer = 0) {
    return LoadFirst(batch.input_rows.size(), store, batch, buffer);
  }
  SourceRows LoadFirst(int64_t count, const RowStore& store, const Batch& batch, int64_t buffer);

 private:
  Device& device_;
  const std::unique_ptr<Device> copier_;
  std::array<Array<float>, 2> buffers_;
};

}  // namespace cleave
