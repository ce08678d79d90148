#include "worker/tasks/link_queries.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <unordered_map>
#include <utility>

namespace cleave {
namespace {

// An edge, seen from one end. Against an edge whose reverse is not stored, it is `backward`.
struct Question {
  auto operator<=>(const Question&) const = default;
  int64_t Key() const { return int64_t{anchor} << 32 | (2 * relation + (backward ? 1 : 0)); }

  int32_t anchor;
  int32_t relation;
  bool backward;
  int32_t answer;
  int64_t time = 0;
};

// In an order that an edge and its stored reverse agree on.
std::array<Question, 2> BothEnds(const TypedEdge& edge, const GraphTypes& types) {
  const GraphTypes::Relation& relation = types.relations[edge.type];
  const Question forward{edge.source, edge.type, false, edge.destination};
  const Question back{edge.destination, relation.mirrored ? relation.reverse : edge.type,
                      !relation.mirrored, edge.source};
  return {std::min(forward, back), std::max(forward, back)};
}

KeyedRandom RandomOf(const Question& question) {
  const KeyedRandom random =
      KeyedRandom(0, Purpose::kScoredEdges).With(question.Key()).With(question.answer);
  return question.time == 0 ? random : random.With(question.time);
}

// How often each vertex is the answer to one relation, asked in one direction.
class AnswerCounts {
 public:
  // All answers have one type.
  void Add(int32_t answer, const GraphTypes& types) {
    // An entry of the hash table takes about this many times the memory of one in the array.
    constexpr int64_t kCostOfEntry = 10;
    if (!dense_.empty()) {
      ++dense_[answer - first_];
      return;
    }
    ++sparse_[answer];
    const int type = types.TypeOf(answer);
    const int64_t vertices = types.starts[type + 1] - types.starts[type];
    if (std::ssize(sparse_) * kCostOfEntry < vertices) return;
    first_ = types.starts[type];
    dense_.resize(vertices);
    for (const auto& [vertex, count] : std::exchange(sparse_, {})) dense_[vertex - first_] = count;
  }

  // Call it once, after the last Add and before RankOf.
  void Sort() {
    for (const auto& [vertex, count] : sparse_) ascending_.push_back(count);
    std::ranges::remove_copy(dense_, std::back_inserter(ascending_), 0);
    std::ranges::sort(ascending_);
  }

  int64_t Of(int32_t vertex) const {
    if (vertex >= first_ && vertex - first_ < std::ssize(dense_)) return dense_[vertex - first_];
    const auto found = sparse_.find(vertex);
    return found == sparse_.end() ? 0 : found->second;
  }

  // Among all `candidates` but the `known` answers, of which it is one. A tie counts half.
  double RankOf(int32_t answer, std::span<const int32_t> known, int64_t candidates) const {
    const int64_t own = Of(answer);
    const auto equal = std::ranges::equal_range(ascending_, own);
    const int64_t tied = own == 0 ? candidates - std::ssize(ascending_) : std::ssize(equal);
    double rank = 1 + static_cast<double>(ascending_.end() - equal.end()) + tied / 2.0;
    for (const int32_t other : known) rank -= Of(other) > own ? 1 : Of(other) == own ? 0.5 : 0;
    return rank;
  }

 private:
  // The counts are in a hash table while few vertices have any, and then in an array over the type.
  std::unordered_map<int32_t, int32_t> sparse_;
  std::vector<int32_t> dense_;
  int32_t first_ = 0;  // The vertex of that array's first entry.
  std::vector<int32_t> ascending_;
};

// A split's edges that are scored, by their random keys. Each has one question, or two.
using ScoredEdges = std::set<std::pair<uint64_t, std::vector<Question>>>;
// By Question::Key, where its answers begin and end in LinkQueries::known.
using KnownRanges = std::unordered_map<int64_t, std::pair<int64_t, int64_t>>;

// Nothing unless the edge is asked about.
ScoredEdges::value_type QuestionsOf(const TypedEdge& edge, const EdgeSplit& split, bool by_user) {
  if (!by_user && !split.temporal()) {
    const auto ends = BothEnds(edge, split.types());
    return {RandomOf(ends[0]).key(), {ends.begin(), ends.end()}};
  }
  if (split.types().relations[edge.type].added) return {};
  const Question forward{edge.source, edge.type, false, edge.destination,
                         split.temporal() ? edge.time : 0};
  const KeyedRandom random =
      by_user ? KeyedRandom(0, Purpose::kScoredEdges).With(forward.Key()) : RandomOf(forward);
  return {random.key(), {forward}};
}

// For validation and for test, the `most` edges with the lowest keys. Returns whether those are
// all.
bool SampleScoredEdges(const EdgeSplit& split, const ScanEdges& scan, int64_t most, bool by_user,
                       std::array<ScoredEdges, 2>& scored) {
  bool has_all = true;
  scan([&](TypedEdge edge) {
    edge.split = split.Of(edge);
    if (!split.IsTarget(edge.type) || !edge.IsHeldOut()) return;
    ScoredEdges& own = scored[edge.split == Split::kTest ? 1 : 0];
    if (auto asked = QuestionsOf(edge, split, by_user); !asked.second.empty()) {
      own.insert(std::move(asked));
    }
    if (std::ssize(own) <= most) return;
    own.erase(std::prev(own.end()));
    has_all = false;
  });
  return has_all;
}

// Appends to `known` all the true answers of each question that is asked.
KnownRanges CollectKnownAnswers(const std::array<ScoredEdges, 2>& scored, const EdgeSplit& split,
                                const ScanEdges& scan, std::vector<int32_t>& known) {
  std::unordered_map<int64_t, std::vector<int32_t>> answers;
  for (const ScoredEdges& own : scored) {
    for (const auto& [key, ends] : own) {
      for (const Question& question : ends) answers.try_emplace(question.Key());
    }
  }
  scan([&](const TypedEdge& edge) {
    if (!split.IsTarget(edge.type)) return;
    for (const Question& question : BothEnds(edge, split.types())) {
      const auto asked = answers.find(question.Key());
      if (asked != answers.end()) asked->second.push_back(question.answer);
    }
  });
  KnownRanges ranges;
  for (auto& [key, own] : answers) {
    std::ranges::sort(own);
    const int64_t first = std::ssize(known);
    std::ranges::unique_copy(own, std::back_inserter(known));
    ranges[key] = {first, std::ssize(known)};
    own = std::vector<int32_t>();
  }
  return ranges;
}

}  // namespace

LinkQueries::LinkQueries(const EdgeSplit& split, const ScanEdges& scan, int64_t most, int top_count)
    : types(split.types()), top_count(top_count) {
  std::array<ScoredEdges, 2> scored;
  has_whole_users = SampleScoredEdges(split, scan, most, top_count > 0, scored) || top_count > 0;
  const KnownRanges ranges = CollectKnownAnswers(scored, split, scan, known);
  const auto ask = [&](const Question& question) {
    constexpr int kMostAttempts = 64;  // To sample a negative.
    const auto [first, end] = ranges.at(question.Key());
    const auto is_known = [&](int32_t vertex) {
      return std::binary_search(known.begin() + first, known.begin() + end, vertex);
    };
    Query query{question.anchor,  question.relation, question.answer, -1, first, end,
                question.backward};
    query.forward = !question.backward && !types.relations[question.relation].added;
    query.is_own_candidate =
        types.TypeOf(query.anchor) == types.TypeOf(query.answer) && !is_known(query.anchor);
    query.time = question.time;
    for (int attempt = 0; attempt < kMostAttempts && query.negative < 0; ++attempt) {
      const int32_t other = types.SampleAnother(query.answer, RandomOf(question), attempt,
                                                split.temporal() ? query.time : kEndOfTime);
      if (split.temporal() ? other != query.answer : !is_known(other)) query.negative = other;
    }
    return query;
  };
  for (size_t i = 0; i < scored.size(); ++i) {
    for (const auto& [key, ends] : scored[i]) {
      std::ranges::transform(ends, std::back_inserter(queries[i]), ask);
    }
    std::ranges::stable_sort(queries[i], {}, [&](const Query& query) {
      return std::pair(types.TypeOf(query.answer), query.time);
    });
  }
}

void LinkQueries::Tally::Add(const Query& query, double rank, double own_place) {
  ranks_.Add(rank);
  if (!query.forward) return;
  tops_.Add(int64_t{query.anchor} << 32 | query.relation, query.time,
            query.is_own_candidate ? std::max(1.0, rank - own_place) : rank);
}

void LinkQueries::Tally::AddTo(const LinkQueries& queries, Metrics& metrics) {
  ranks_.AddTo(metrics);
  if (queries.has_whole_users) tops_.AddTo(queries.top_count, metrics);
}

int64_t LinkQueries::CandidatesOf(const Query& query) const {
  const int type = types.TypeOf(query.answer);
  return types.RankOf(types.starts[type + 1]) - types.RankOf(types.starts[type]);
}

int64_t LinkQueries::ScoresToRank() const {
  int64_t scores = 0;
  for (const std::vector<Query>& own : queries) {
    for (const Query& query : own) scores += CandidatesOf(query);
  }
  return scores;
}

std::array<Metrics, 2> LinkQueries::Popularity(const EdgeSplit& split, const ScanEdges& scan,
                                               bool ranks) const {
  std::vector<std::array<AnswerCounts, 2>> by_relation(types.relations.size());
  scan([&](const TypedEdge& edge) {
    if (split.Of(edge) != Split::kTrain) return;
    for (const Question& question : BothEnds(edge, types)) {
      by_relation[question.relation][question.backward ? 1 : 0].Add(question.answer, types);
    }
  });
  for (auto& directions : by_relation) {
    if (ranks) std::ranges::for_each(directions, &AnswerCounts::Sort);
  }
  std::array<Metrics, 2> metrics;
  for (size_t i = 0; i < queries.size(); ++i) {
    Tally tally;
    std::vector<LabeledScore> labeled_scores;
    for (const Query& query : queries[i]) {
      const AnswerCounts& counts = by_relation[query.relation][query.backward ? 1 : 0];
      if (ranks) {
        const auto answers =
            std::span(known).subspan(query.first_known, query.end_known - query.first_known);
        const int64_t lead = counts.Of(query.anchor) - counts.Of(query.answer);
        tally.Add(query, counts.RankOf(query.answer, answers, CandidatesOf(query)),
                  lead > 0    ? 1
                  : lead == 0 ? 0.5
                              : 0);
      }
      if (query.negative < 0) continue;
      labeled_scores.push_back({static_cast<float>(counts.Of(query.answer)), 1});
      labeled_scores.push_back({static_cast<float>(counts.Of(query.negative)), 0});
    }
    tally.AddTo(*this, metrics[i]);
    if (const auto ranking = Ranking::Of(std::move(labeled_scores))) ranking->AddTo(metrics[i]);
  }
  return metrics;
}

}  // namespace cleave
