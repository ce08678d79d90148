#pragma once

// Keeps vertex chunks in a scratch file until the vertices that they name have all come.

#include <cstdint>
#include <string>

#include "cleave/v1/catalog.pb.h"
#include "common/status.h"
#include "graph_store/scratch/spool.h"
#include "graph_store/stream.h"

namespace cleave::store {

// For one thread at a time. Run it under CatchScratchErrors.
class ChunkSpool {
 public:
  explicit ChunkSpool(const ScratchDisk& disk) : bytes_(disk) {}

  void Add(const v1::VertexChunk& chunk) {
    const std::string bytes = chunk.SerializeAsString();
    bytes_.Add<int64_t>(std::ssize(bytes));
    bytes_.Append(bytes);
  }

  // In the order in which they came.
  absl::Status ForEach(Sink<v1::VertexChunk> sink) const {
    v1::VertexChunk chunk;
    std::string bytes;
    for (int64_t offset = 0, size = 0; offset < bytes_.size(); offset += sizeof(size) + size) {
      bytes_.Read(offset, &size, sizeof(size));
      bytes.resize(size);
      bytes_.Read(offset + sizeof(size), bytes.data(), size);
      if (!chunk.ParseFromString(bytes)) return absl::DataLossError("a scratch file is damaged");
      CLEAVE_RETURN_IF_ERROR(sink(chunk));
    }
    return absl::OkStatus();
  }

 private:
  Spool bytes_;
};

}  // namespace cleave::store
