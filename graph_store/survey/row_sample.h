#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "common/columns/columns.h"
#include "graph_store/datasets.h"

namespace cleave::store {

// Some rows of one vertex type, in a few MiB however many there are. They are runs of consecutive
// stable ids, spread evenly over the type, so neither the order of the files' rows nor their format
// changes the sample.
class RowSample {
 public:
  // Takes only vertices that `is_usable`.
  static absl::StatusOr<RowSample> Read(const Snapshot& snapshot, const StoredDataset& dataset,
                                        int32_t type,
                                        const std::function<bool(int64_t)>& is_usable);

  // Their stable ids, ascending.
  const std::vector<int64_t>& vertices() const { return vertices_; }
  // Whether that is every usable vertex.
  bool is_whole() const { return is_whole_; }
  // These have a value for each of those, and take an offset from ColumnIndex.
  std::vector<double> Numbers(int64_t offset) const;
  std::vector<double> Timestamps(int64_t offset) const;
  std::vector<std::string_view> Cells(int64_t offset) const;

 private:
  // The cells of one column.
  struct Texts {
    std::string bytes;
    std::vector<uint32_t> ends;
  };

  std::vector<int64_t> vertices_;
  bool is_whole_ = true;
  int64_t width_ = 0;
  std::vector<float> features_;
  std::vector<Texts> cells_;
};

}  // namespace cleave::store
