#pragma once

// The bounded sample of a dataset's features on which encoders are fitted and leaks are looked for.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "common/columns/columns.h"
#include "graph_store/datasets.h"

namespace cleave::store {

// Some rows of one vertex type, held in a few MiB however many vertices there are. They are runs of
// consecutive stable ids, spread evenly over the type, so neither the order of the files' rows nor
// their format changes the sample. It is immutable, and needs no snapshot once it has been read.
class RowSample {
 public:
  // Takes only the vertices for whose stable id `is_usable` is true.
  static absl::StatusOr<RowSample> Read(const Snapshot& snapshot, const StoredDataset& dataset,
                                        int32_t type,
                                        const std::function<bool(int64_t)>& is_usable);

  // Their stable ids, ascending.
  const std::vector<int64_t>& vertices() const { return vertices_; }
  // Whether that is every usable vertex.
  bool is_whole() const { return is_whole_; }
  // These return one column, with a value for each of vertices(). `offset` is the column's, from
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
  bool is_whole_ = true;
  int64_t width_ = 0;
  std::vector<float> features_;
  std::vector<Texts> cells_;
};

}  // namespace cleave::store
