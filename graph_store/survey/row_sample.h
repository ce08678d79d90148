#pragma once

// The bounded sample of a dataset's features on which encoders are fitted and leaks are looked for.

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/columns/columns.h"
#include "graph_store/datasets.h"

namespace cleave::store {

// Some rows of one vertex type or of the edges, held in a few MiB however many there are. They are
// spread evenly over the stored order, so neither the order of the files' rows nor their format
// changes the sample. It needs no snapshot once it has been filled.
class RowSample {
 public:
  // Runs of consecutive rows take fewer blocks from the disk than single rows do.
  enum class Spacing { kRuns, kEven };

  // An empty sample of `usable` rows with the type's columns. Call WantsNext for each, in order,
  // and Add for those that it wants.
  RowSample(const v1::VertexType& type, int64_t usable, Spacing spacing);
  bool WantsNext();
  void Add(std::span<const float> features, std::span<const std::string_view> cells);

  // A sample of the vertices for whose stable id `is_usable` is true.
  static absl::StatusOr<RowSample> Read(const Snapshot& snapshot, const StoredDataset& dataset,
                                        int32_t type,
                                        const std::function<bool(int64_t)>& is_usable);

  // After Read: their stable ids, ascending.
  const std::vector<int64_t>& vertices() const { return vertices_; }
  int64_t size() const { return size_; }
  // Whether it has every usable row.
  bool is_whole() const { return size_ == usable_; }
  // These return one column, with a value for each row. `offset` is the column's, from
  // ColumnIndex. The views of Cells live as long as the sample.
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
  int64_t width_;
  int64_t usable_;
  int64_t most_rows_;
  int64_t runs_;
  int64_t passed_ = 0;
  int64_t size_ = 0;
  int64_t cell_bytes_ = 0;
  std::vector<float> features_;
  std::vector<Texts> cells_;
};

}  // namespace cleave::store
