#include "common/rpc/batch_stream.h"

#include <stdexcept>

#include "common/rpc/bytes.h"

namespace cleave {
namespace {

template <typename T>
size_t ByteSize(const Array<T>& array) {
  return array.size() * sizeof(T);
}

void Describe(const Fragment& fragment, v1::FragmentShape& shape) {
  shape.set_destinations(fragment.destinations);
  shape.set_local_sources(fragment.local_sources);
  shape.set_remote_sources(fragment.remote_sources);
  shape.mutable_send_counts()->Assign(fragment.send_counts.begin(), fragment.send_counts.end());
  shape.mutable_receive_counts()->Assign(fragment.receive_counts.begin(),
                                         fragment.receive_counts.end());
  shape.mutable_run_starts()->Assign(fragment.run_starts.begin(), fragment.run_starts.end());
}

void Apply(const v1::FragmentShape& shape, Fragment& fragment) {
  fragment.destinations = shape.destinations();
  fragment.local_sources = shape.local_sources();
  fragment.remote_sources = shape.remote_sources();
  fragment.send_counts.assign(shape.send_counts().begin(), shape.send_counts().end());
  fragment.receive_counts.assign(shape.receive_counts().begin(), shape.receive_counts().end());
  fragment.run_starts.assign(shape.run_starts().begin(), shape.run_starts().end());
}

v1::BatchHeader HeaderOf(const Batch& batch) {
  v1::BatchHeader header;
  header.set_global_targets(batch.global_targets);
  header.set_sampled_edges(batch.sampled_edges);
  header.set_more(batch.more);
  header.set_serves_every_layer(batch.serves_every_layer);
  for (const Fragment& fragment : batch.fragments) Describe(fragment, *header.add_fragments());
  for (const Fragment* fragment : ExtraFragments(batch)) Describe(*fragment, *header.add_links());
  ForEachArray(batch, [&](const auto& array) { header.add_array_bytes(ByteSize(array)); });
  return header;
}

void ApplyHeader(const v1::BatchHeader& header, Batch& batch) {
  while (header.fragments_size() == 1 && batch.fragments.size() > 1) batch.fragments.pop_back();
  int arrays = 0;
  ForEachArray(batch, [&](const auto&) { ++arrays; });
  if (header.fragments_size() != std::ssize(batch.fragments) ||
      header.links_size() != std::ssize(ExtraFragments(batch)) ||
      header.array_bytes_size() != arrays) {
    throw std::runtime_error("the sampler's batch does not fit the model's layers");
  }
  batch.global_targets = header.global_targets();
  batch.sampled_edges = header.sampled_edges();
  batch.more = header.more();
  batch.serves_every_layer = header.serves_every_layer();
  for (int i = 0; Fragment& fragment : batch.fragments) Apply(header.fragments(i++), fragment);
  for (int i = 0; Fragment* fragment : ExtraFragments(batch)) Apply(header.links(i++), *fragment);
  auto bytes = header.array_bytes().begin();
  ForEachArray(batch, [&]<typename T>(Array<T>& array) { array.Resize(*bytes++ / sizeof(T)); });
}

}  // namespace

void WriteBatch(const Batch& batch,
                const std::function<void(const v1::StreamBatchesResponse&)>& write) {
  v1::StreamBatchesResponse message;
  *message.mutable_header() = HeaderOf(batch);
  std::string& data = *message.mutable_data();
  ForEachArray(batch, [&](const auto& array) {
    for (size_t done = 0; done < ByteSize(array);) {
      if (data.size() == kChunkBytes) {
        write(message);
        message.clear_header();
        data.clear();
      }
      const size_t used = data.size();
      const size_t count = std::min(ByteSize(array) - done, kChunkBytes - used);
      data.resize(used + count);
      array.allocator().CopyOut(&data[used], reinterpret_cast<const char*>(array.data()) + done,
                                count);
      done += count;
    }
  });
  write(message);
}

void ReadBatch(const std::function<void(v1::StreamBatchesResponse&)>& read, Batch& batch) {
  v1::StreamBatchesResponse message;
  read(message);
  ApplyHeader(message.header(), batch);
  std::string_view unread = message.data();
  ForEachArray(batch, [&](auto& array) {
    for (size_t done = 0; done < ByteSize(array);) {
      if (unread.empty()) {
        read(message);
        unread = message.data();
      }
      const size_t count = std::min(ByteSize(array) - done, unread.size());
      array.allocator().CopyIn(reinterpret_cast<char*>(array.data()) + done, unread.data(), count);
      unread.remove_prefix(count);
      done += count;
    }
  });
}

}  // namespace cleave
