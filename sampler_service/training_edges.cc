#include "sampler_service/training_edges.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <utility>

namespace cleave {
namespace {

constexpr int64_t kEdgeBytes = sizeof(TrainingEdges::Edge);
// The exchange carries int32.
constexpr size_t kWordsPerEdge = kEdgeBytes / sizeof(int32_t);

// Gives each edge of a scan its number in the order of time, without holding the edges.
class NumberingByTime {
 public:
  explicit NumberingByTime(const ScanEdges& scan) {
    scan([&](const TypedEdge& edge) { times_.push_back(edge.time); });
    std::ranges::sort(times_);
    taken_.resize(times_.size());
  }

  // Call it for each edge, in the order of the scan.
  int64_t Next(int64_t time) {
    const int64_t earlier = std::ranges::lower_bound(times_, time) - times_.begin();
    return earlier + taken_.at(earlier)++;
  }

 private:
  std::vector<int64_t> times_;
  std::vector<uint32_t> taken_;  // At each time's first place: how many edges have had that time.
};

[[noreturn]] void ThrowNoTrainingEdge(const EdgeSplit& split) {
  throw std::invalid_argument(
      split.rule() != EdgeSplit::Rule::kByTime ? "no edge is left to train on"
      : split.predicts_labels()
          ? "every labelled edge has the same time; set sampler.temporal: false, or give a split"
          : "every edge has the same time; set link.temporal: false, or give a split");
}

}  // namespace

TrainingEdges::TrainingEdges(const EdgeSplit& split, const ScanEdges& scan, bool one_way,
                             EdgeShare share)
    : temporal_(split.temporal()), share_(share), most_held_(share.budget_bytes / kEdgeBytes) {
  const ScanEdges scan_training = [&](const TakeEdge& take) {
    scan([&](const TypedEdge& edge) {
      if (split.Of(edge) != Split::kTrain) return;
      if (split.predicts_labels() && edge.added) return;
      if (one_way && split.types().relations[edge.type].added) return;
      take(edge);
    });
  };
  std::optional<NumberingByTime> by_time;
  if (temporal_) by_time.emplace(scan_training);
  scan_training([&](const TypedEdge& edge) {
    const int64_t number = by_time ? by_time->Next(edge.time) : size_;
    ++size_;
    first_time_ = std::min(first_time_, edge.time);
    last_time_ = std::max(last_time_, edge.time);
    if (number % share_.parts != share_.part) return;
    Put(number / share_.parts, {edge.source, edge.destination, edge.type, edge.place, edge.time});
  });
  if (size_ == 0) ThrowNoTrainingEdge(split);
  WritePending();
  pending_.shrink_to_fit();
}

void TrainingEdges::Put(int64_t index, const Edge& edge) {
  constexpr int64_t kEdgesPerWrite = 1 << 13;
  if (index < most_held_) {
    if (index >= std::ssize(held_)) held_.resize(index + 1);
    held_[index] = edge;
    return;
  }
  if (index != first_pending_ + std::ssize(pending_) || std::ssize(pending_) == kEdgesPerWrite) {
    WritePending();
    first_pending_ = index;
  }
  pending_.push_back(edge);
}

void TrainingEdges::WritePending() {
  if (pending_.empty()) return;
  if (file_ == nullptr) {
    file_ = std::make_unique<ScratchFile>(std::filesystem::temp_directory_path());
  }
  file_->Write((first_pending_ - most_held_) * kEdgeBytes, pending_.data(),
               std::ssize(pending_) * kEdgeBytes);
  pending_.clear();
}

TrainingEdges::Edge TrainingEdges::Get(int64_t index) const {
  if (index < most_held_) return held_[index];
  Edge edge = {};
  file_->Read((index - most_held_) * kEdgeBytes, &edge, kEdgeBytes);
  return edge;
}

std::vector<TrainingEdges::Edge> TrainingEdges::Gather(std::span<const int64_t> numbers,
                                                       int64_t step, FrontierExchange& exchange,
                                                       const std::stop_token& stop) const {
  // Each sampler sends its edges in the order of `numbers`, so the others know which they are.
  std::vector<int32_t> own;
  for (const int64_t number : numbers) {
    if (number % share_.parts != share_.part) continue;
    const Edge edge = Get(number / share_.parts);
    own.resize(own.size() + kWordsPerEdge);
    std::memcpy(&own[own.size() - kWordsPerEdge], &edge, kEdgeBytes);
  }
  FrontierExchange::RowsByPart words(share_.parts, own);
  if (share_.parts > 1) {
    words = exchange.Exchange({BatchKind::kTraining, step, FrontierKey::kTargetEdges}, words, stop);
    words[share_.part] = std::move(own);
  }
  std::vector<size_t> used(share_.parts);
  std::vector<Edge> edges(numbers.size());
  for (size_t i = 0; i < numbers.size(); ++i) {
    const int64_t part = numbers[i] % share_.parts;
    if (used[part] + kWordsPerEdge > words[part].size()) {
      throw std::runtime_error("another sampler sent too few of the batch's edges");
    }
    std::memcpy(&edges[i], &words[part][used[part]], kEdgeBytes);
    used[part] += kWordsPerEdge;
  }
  return edges;
}

}  // namespace cleave
