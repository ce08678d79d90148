#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "common/graph/batch.h"
#include "common/graph/scratch_file.h"

namespace cleave {

// One layer's chunks of layer-wise inference, kept in a scratch file so that they can be read many
// times. Only for a device whose memory is the host's. For one thread at a time.
//
// A block is a batch of one fragment, like a chunk, with two differences. Its local sources are all
// of the part's rows, so source i is row i. And its `input_rows` list only the destinations.
class EdgeBlocks {
 public:
  // Where the graph is in one part, chunks are joined into blocks of about this size. Otherwise
  // each chunk is a block, since every worker of the replica must have equally many.
  struct Size {
    int64_t destinations;
    int64_t edges;
  };

  // Takes the chunks of one layer from `batches`.
  EdgeBlocks(BatchSource& batches, BatchKind kind, int64_t part_rows, Size size,
             const std::shared_ptr<Stream>& stream);

  // Whether every layer has these blocks. Otherwise the next layer's are yet to be taken.
  bool serves_every_layer() const { return serves_every_layer_; }
  int64_t count() const { return std::ssize(entries_); }
  // The result is valid until the next call.
  const Batch& Read(int64_t index);

 private:
  // Where a block's arrays lie in the file, one after another, and how long they are.
  struct Entry {
    int64_t offset;
    int64_t destinations;
    int64_t edges;
    int64_t weights;
    int64_t sent_rows;
    int32_t remote_sources;
    std::vector<int64_t> send_counts;
    std::vector<int64_t> receive_counts;
  };
  struct OpenBlock;

  void Write(OpenBlock& block, const Fragment& last_chunk);

  ScratchFile file_;
  int64_t file_bytes_ = 0;
  std::vector<Entry> entries_;
  bool serves_every_layer_ = false;
  Batch block_;
};

}  // namespace cleave
