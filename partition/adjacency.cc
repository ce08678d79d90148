#include "partition/adjacency.h"

#include <filesystem>
#include <utility>

#include "common/graph/parallel.h"

namespace cleave {
namespace {

constexpr int64_t kEntryBytes = sizeof(int32_t);
constexpr int64_t kBlockEntries = 1 << 13;
constexpr int64_t kRunEntries = 1 << 15;

std::unique_ptr<ScratchFile> NewFile() {
  return std::make_unique<ScratchFile>(std::filesystem::temp_directory_path());
}

}  // namespace

Adjacency::List Adjacency::Reader::PageIn(int64_t first, size_t size) {
  const int64_t end = first + static_cast<int64_t>(size);
  const int64_t skipped = first - std::exchange(last_end_, end);
  if (first < block_begin_ || end > block_begin_ + std::ssize(neighbors_)) {
    // Reads ahead only while the lists that are asked for nearly follow each other.
    constexpr int64_t kLongestSkip = kBlockEntries / 8;
    const int64_t ahead = skipped >= 0 && skipped < kLongestSkip ? kBlockEntries : 0;
    const int64_t count = std::min(std::max(end, first + ahead), graph_.entries()) - first;
    block_begin_ = first;
    neighbors_.resize(count);
    graph_.neighbor_file_->Read(first * kEntryBytes, neighbors_.data(), count * kEntryBytes);
    if (graph_.weighted_) {
      weights_.resize(count);
      graph_.weight_file_->Read(first * kEntryBytes, weights_.data(), count * kEntryBytes);
    }
  }
  List list{std::span(neighbors_).subspan(first - block_begin_, size), {}};
  if (graph_.weighted_) list.weights = std::span(weights_).subspan(first - block_begin_, size);
  return list;
}

Adjacency::Adjacency(int64_t vertices, int64_t most_entries, bool weighted, const Effort& effort)
    : weighted_(weighted) {
  offsets_.reserve(vertices + 1);
  if (effort.pages()) {
    neighbor_file_ = NewFile();
    if (weighted) weight_file_ = NewFile();
  } else {
    neighbors_.reserve(most_entries);
    if (weighted) weights_.reserve(most_entries);
  }
}

Adjacency Adjacency::Edgeless(int32_t vertices) {
  Adjacency graph(vertices, 0, /*weighted=*/false, {});
  graph.offsets_.resize(int64_t{vertices} + 1);
  return graph;
}

void Adjacency::AddEntries(List entries) {
  const int64_t count = std::ssize(entries.neighbors);
  if (neighbor_file_ == nullptr) {
    neighbors_.insert(neighbors_.end(), entries.begin(), entries.end());
    if (weighted_) weights_.insert(weights_.end(), entries.weights.begin(), entries.weights.end());
    return;
  }
  neighbor_file_->Write(written_ * kEntryBytes, entries.neighbors.data(), count * kEntryBytes);
  if (weighted_) {
    weight_file_->Write(written_ * kEntryBytes, entries.weights.data(), count * kEntryBytes);
  }
  written_ += count;
}

void AddLists(int32_t count, const std::function<int64_t(int32_t)>& cost,
              const std::function<void(int32_t, int32_t, ListRun&)>& make, const Effort& effort,
              Adjacency& graph) {
  constexpr int64_t kBudgetPerRun = 8 * kEntryBytes * kRunEntries;
  constexpr int64_t kRunsPerThread = 8;
  const int64_t runs_that_fit = effort.memory_bytes / kBudgetPerRun;
  std::vector<ListRun> runs(std::clamp<int64_t>(runs_that_fit, 1, kRunsPerThread * effort.threads));
  for (int32_t next = 0; next < count;) {
    effort.CheckStop();
    std::vector<int32_t> bounds = {next};
    while (next < count && bounds.size() <= runs.size()) {
      for (int64_t size = 0; next < count && size < kRunEntries; ++next) size += cost(next) + 1;
      bounds.push_back(next);
    }
    ParallelFor(effort.threads, std::ssize(bounds) - 1, 1, [&](int64_t index, int64_t) {
      // On this thread's stack meanwhile, so that threads write to no common cache line.
      ListRun run = std::move(runs[index]);
      run.neighbors.clear();
      run.weights.clear();
      run.ends.clear();
      make(bounds[index], bounds[index + 1], run);
      runs[index] = std::move(run);
    });
    for (const ListRun& run : std::span(runs).first(bounds.size() - 1)) {
      for (int64_t begin = 0; const int64_t end : run.ends) {
        graph.AddVertex(end - std::exchange(begin, end));
      }
      graph.AddEntries({run.neighbors, run.weights});
    }
  }
}

}  // namespace cleave
