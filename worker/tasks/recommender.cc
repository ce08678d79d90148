#include "worker/tasks/recommender.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <utility>

#include "common/graph/parallel.h"
#include "common/graph/waiting.h"

namespace cleave {
namespace {

// Not a power of two, since rows of that many scores would compete for a few sets of the cache.
constexpr int64_t kSourcesInTile = 448;
constexpr int64_t kFloatsInTile = int64_t{1} << 20;
// Bounds what the workers exchange for a tile when `top` is large.
constexpr int64_t kAnswersInTile = int64_t{1} << 18;
// A GEMM's rounding depends on the device, so it only makes a shortlist with this many to spare.
// LinkScore then gives the scores and the order.
constexpr int64_t kSpareCandidates = 8;
// Few scores pass their threshold, so this many are ruled out together, by vector instructions.
constexpr int64_t kScoresPerTest = 32;

// Each source's best candidates so far. Candidates must come by ascending vertex.
class Shortlists {
 public:
  Shortlists(std::span<const int32_t> sources, int64_t length, const KnownLinks* known)
      : sources_(sources),
        known_(known),
        lists_(sources.size(), TopK(length)),
        thresholds_(sources.size(), -std::numeric_limits<float>::infinity()) {}

  // `scores` has a row for each candidate and a column for each source.
  void Offer(std::span<const int32_t> candidates, const float* scores, int threads) {
    const int64_t count = std::ssize(sources_);
    const int64_t share = (count / kScoresPerTest + threads - 1) / threads;
    ParallelFor(threads, count, std::max<int64_t>(share, 1) * kScoresPerTest,
                [&](int64_t begin, int64_t end) {
                  for (const float* row = scores; const int32_t candidate : candidates) {
                    OfferRow(candidate, row, begin, end);
                    row += count;
                  }
                });
  }

  std::vector<ScoredVertex> Take(size_t source) { return lists_[source].Take(); }

 private:
  void OfferRow(int32_t candidate, const float* row, int64_t begin, int64_t end) {
    for (; begin + kScoresPerTest <= end; begin += kScoresPerTest) {
      const float* scores = row + begin;
      const float* thresholds = thresholds_.data() + begin;
      int passing = 0;
#pragma omp simd reduction(+ : passing)
      for (int64_t i = 0; i < kScoresPerTest; ++i) passing += scores[i] > thresholds[i] ? 1 : 0;
      if (passing > 0) OfferEach(candidate, row, begin, begin + kScoresPerTest);
    }
    OfferEach(candidate, row, begin, end);
  }

  void OfferEach(int32_t candidate, const float* row, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (!(row[i] > thresholds_[i]) || candidate == sources_[i]) continue;
      if (known_ != nullptr && known_->Has(sources_[i], candidate)) continue;
      lists_[i].Offer({row[i], candidate});
      thresholds_[i] = lists_[i].threshold();
    }
  }

  const std::span<const int32_t> sources_;
  const KnownLinks* const known_;
  std::vector<TopK> lists_;
  std::vector<float> thresholds_;
};

float CheckedScore(std::span<const float> query, std::span<const float> destination) {
  const float score = LinkScore(query, destination);
  if (!std::isfinite(score)) throw std::invalid_argument("the model's scores are not finite");
  return score;
}

std::vector<ScoredVertex> TakePadded(TopK& best, int64_t top) {
  std::vector<ScoredVertex> list = best.Take();
  list.resize(top);
  return list;
}

}  // namespace

void KnownLinks::Sort() {
  std::ranges::sort(pairs_);
  pairs_.erase(std::unique(pairs_.begin(), pairs_.end()), pairs_.end());
  pairs_.shrink_to_fit();
}

bool KnownLinks::Has(int32_t source, int32_t destination) const {
  return std::ranges::binary_search(pairs_, Pair(source, destination));
}

Recommender::Recommender(Device& device, Collectives& collectives, GraphTypes types,
                         VertexEmbeddings embeddings, std::vector<float> relations)
    : device_(device),
      collectives_(collectives),
      types_(std::move(types)),
      embeddings_(std::move(embeddings)),
      relations_(std::move(relations)),
      queries_(device.stream()),
      candidates_(device.stream()),
      scores_(device.stream()) {}

std::span<const float> Recommender::RelationOf(int edge_type) const {
  if (relations_.empty()) return {};
  return std::span(relations_).subspan(edge_type * embeddings_.width(), embeddings_.width());
}

float Recommender::Score(int edge_type, int32_t source, int32_t destination) const {
  const std::span one = embeddings_.Of(source);
  const std::span other = embeddings_.Of(destination);
  if (one.empty() || other.empty()) throw std::invalid_argument("a pair has an unknown vertex");
  std::vector<float> query(one.begin(), one.end());
  ApplyRelation(RelationOf(edge_type), query);
  return CheckedScore(query, other);
}

void Recommender::Recommend(const Search& search, std::span<const int32_t> sources,
                            const std::stop_token& stop, const Take& take) {
  const int64_t top = search.top;
  const int64_t most = std::clamp<int64_t>(kAnswersInTile / top, 1, kSourcesInTile);
  while (!sources.empty()) {
    const std::span tile = sources.first(std::min<int64_t>(most, std::ssize(sources)));
    sources = sources.subspan(tile.size());
    const std::vector<ScoredVertex> own =
        SearchOwn(search, tile, GatherQueries(search.edge_type, tile), stop);
    const std::vector<ScoredVertex> all = collectives_.AllGather(own);
    for (size_t i = 0; i < tile.size(); ++i) {
      TopK best(top);
      for (size_t first = i * top; first < all.size(); first += own.size()) {
        for (const ScoredVertex candidate : std::span(all).subspan(first, top)) {
          if (candidate.vertex != ScoredVertex::kNone) best.Offer(candidate);
        }
      }
      take(tile[i], TakePadded(best, top));
    }
  }
}

std::vector<float> Recommender::GatherQueries(int edge_type, std::span<const int32_t> sources) {
  std::vector<int32_t> own_rows;
  std::vector<float> own_values;
  for (int32_t row = 0; row < std::ssize(sources); ++row) {
    const std::span embedding = embeddings_.Of(sources[row]);
    if (embedding.empty()) continue;
    own_rows.push_back(row);
    own_values.insert(own_values.end(), embedding.begin(), embedding.end());
    ApplyRelation(RelationOf(edge_type), std::span(own_values).last(embedding.size()));
  }
  return collectives_.AllGatherRows(std::ssize(sources), embeddings_.width(), own_rows, own_values);
}

std::vector<ScoredVertex> Recommender::SearchOwn(const Search& search,
                                                 std::span<const int32_t> sources,
                                                 std::span<const float> queries,
                                                 const std::stop_token& stop) {
  const int64_t count = std::ssize(sources);
  const int64_t width = embeddings_.width();
  const int type = types_.relations[search.edge_type].to;
  const int64_t end = embeddings_.LowerBound(types_.starts[type + 1]);
  const int64_t most = kFloatsInTile / std::max(count, width);
  queries_.Assign(queries);
  Shortlists shortlists(sources, search.top + kSpareCandidates, search.known);
  for (int64_t first = embeddings_.LowerBound(types_.starts[type]); first < end; first += most) {
    ThrowIfStopped(stop);
    const int64_t size = std::min(most, end - first);
    shortlists.Offer(embeddings_.vertices().subspan(first, size),
                     Multiply(embeddings_.Rows(first, size), Shape(queries_, count, width)),
                     device_.processor().threads);
  }

  std::vector<ScoredVertex> lists(count * search.top);
  ParallelFor(device_.processor().threads, count, 1, [&](int64_t source, int64_t /*end*/) {
    const std::span query = queries.subspan(source * width, width);
    TopK best(search.top);
    for (const ScoredVertex listed : shortlists.Take(source)) {
      best.Offer({CheckedScore(query, embeddings_.Of(listed.vertex)), listed.vertex});
    }
    std::ranges::copy(best.Take(), lists.begin() + source * search.top);
  });
  return lists;
}

// The candidates are on the left, since a CPU reads that operand where it lies, and copies the
// other. That matters to a call with one source.
const float* Recommender::Multiply(std::span<const float> candidates, Matrix queries) {
  const bool is_host = device_.processor().capabilities().is_host;
  const int64_t width = queries.columns;
  const int64_t rows = std::ssize(candidates) / width;
  if (!is_host) candidates_.Assign(candidates);
  float* const values = is_host ? const_cast<float*>(candidates.data()) : candidates_.data();
  const Matrix scores = Shape(scores_, rows, queries.rows);
  device_.Run(MatMul{.left = {values, rows, width, width},
                     .right = Transposed(queries),
                     .out = scores,
                     .exact = true});
  if (is_host) {
    device_.stream()->Synchronize();
    return scores.data;
  }
  host_scores_.resize(scores_.size());
  device_.stream()->CopyOut(host_scores_.data(), scores.data, host_scores_.size() * sizeof(float));
  return host_scores_.data();
}

}  // namespace cleave
