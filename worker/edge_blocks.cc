#include "worker/edge_blocks.h"

#include <filesystem>
#include <span>

namespace cleave {

// The arrays of the block that chunks are being added to.
struct EdgeBlocks::OpenBlock {
  void Add(const Batch& chunk, int32_t part_rows) {
    const Fragment& fragment = chunk.fragments.front();
    const int32_t* input_rows = chunk.input_rows.data();
    const int32_t local = fragment.local_sources;
    const auto add_rows = [&](const Array<int32_t>& from, std::vector<int32_t>& to) {
      for (const int32_t source : std::span(from.data(), from.size())) {
        to.push_back(source < local ? input_rows[source] : part_rows + (source - local));
      }
    };
    const int32_t count = fragment.destinations;
    rows.insert(rows.end(), input_rows, input_rows + count);
    vertex_ids.insert(vertex_ids.end(), chunk.vertex_ids.data(), chunk.vertex_ids.data() + count);
    for (int32_t i = 1; i <= count; ++i) {
      offsets.push_back(std::ssize(sources) + fragment.offsets.data()[i]);
    }
    add_rows(fragment.sources, sources);
    add_rows(fragment.send_rows, send_rows);
    const std::span own_weights(fragment.weights.data(), fragment.weights.size());
    weights.insert(weights.end(), own_weights.begin(), own_weights.end());
  }

  std::vector<int32_t> rows;
  std::vector<int64_t> vertex_ids;
  std::vector<int64_t> offsets = {0};
  std::vector<int32_t> sources;
  std::vector<float> weights;
  std::vector<int32_t> send_rows;
};

EdgeBlocks::EdgeBlocks(BatchSource& batches, BatchKind kind, int64_t part_rows, Size size,
                       const std::shared_ptr<Stream>& stream)
    : file_(std::filesystem::temp_directory_path()), block_(stream, /*layers=*/1) {
  const auto rows = static_cast<int32_t>(part_rows);
  block_.fragments.front().local_sources = rows;
  OpenBlock open;
  for (bool more = true; more;) {
    const Batch& chunk = batches.NextChunk(kind);
    const Fragment& fragment = chunk.fragments.front();
    more = chunk.more;
    serves_every_layer_ = chunk.serves_every_layer;
    open.Add(chunk, rows);
    const bool is_full =
        std::ssize(open.rows) >= size.destinations || std::ssize(open.sources) >= size.edges;
    if (!more || is_full || fragment.send_counts.size() > 1) Write(open, fragment);
  }
}

void EdgeBlocks::Write(OpenBlock& block, const Fragment& last_chunk) {
  entries_.push_back({file_bytes_, std::ssize(block.rows), std::ssize(block.sources),
                      std::ssize(block.weights), std::ssize(block.send_rows),
                      last_chunk.remote_sources, last_chunk.send_counts,
                      last_chunk.receive_counts});
  const auto drain = [this](auto& values) {
    const auto bytes = static_cast<int64_t>(std::span(values).size_bytes());
    file_.Write(file_bytes_, values.data(), bytes);
    file_bytes_ += bytes;
    values.clear();
  };
  drain(block.rows);
  drain(block.vertex_ids);
  drain(block.offsets);
  drain(block.sources);
  drain(block.weights);
  drain(block.send_rows);
  block.offsets.push_back(0);
}

const Batch& EdgeBlocks::Read(int64_t index) {
  const Entry& entry = entries_[index];
  int64_t offset = entry.offset;
  const auto read = [&]<typename T>(Array<T>& values, int64_t count) {
    const int64_t bytes = count * int64_t{sizeof(T)};
    file_.Read(offset, values.Resize(count), bytes);
    offset += bytes;
  };
  Fragment& fragment = block_.fragments.front();
  read(block_.input_rows, entry.destinations);
  read(block_.vertex_ids, entry.destinations);
  read(fragment.offsets, entry.destinations + 1);
  read(fragment.sources, entry.edges);
  read(fragment.weights, entry.weights);
  read(fragment.send_rows, entry.sent_rows);
  fragment.destinations = static_cast<int32_t>(entry.destinations);
  fragment.remote_sources = entry.remote_sources;
  fragment.send_counts = entry.send_counts;
  fragment.receive_counts = entry.receive_counts;
  return block_;
}

}  // namespace cleave
