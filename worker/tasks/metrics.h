#pragma once

// Metrics, computed on the host. They are plain values, and only AllReduceMatches involves other
// workers.

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace cleave {

// By name. One that a split does not define, such as any of an empty one, is absent.
using Metrics = std::map<std::string, double, std::less<>>;

// A score, and whether it should have been high. It has no padding, since workers exchange its
// bytes.
struct LabeledScore {
  float score;
  int32_t positive;
};

struct PrecisionAtRecall {
  double recall;
  double precision;
};

// How well scores put positives above negatives.
struct Ranking {
  // Absent unless there are both positives and negatives.
  static std::optional<Ranking> Of(std::vector<LabeledScore> labeled_scores);
  // What equal scores for all would give.
  static Ranking ByChance(int64_t positives, int64_t negatives);

  void AddTo(Metrics& metrics) const;

  int64_t positives = 0;
  int64_t negatives = 0;
  double roc_auc = 0;  // The chance that a positive scores above a negative; a tie is half.
  double average_precision = 0;  // As in scikit-learn: the mean precision at each positive's score.
  std::vector<PrecisionAtRecall> curve = {};  // At most a point for each percent of recall.
};

// MRR and hits@k, from each answer's rank among its candidates. The best rank is 1.
class RankTally {
 public:
  void Add(double rank);
  void AddTo(Metrics& metrics) const;

 private:
  int64_t count_ = 0;
  double reciprocals_ = 0;
  std::array<int64_t, 3> hits_ = {};
};

// Recall and NDCG at K, as means over the users. A user is the anchor and the relation of a query.
class TopTally {
 public:
  // `rank` is an answer's filtered one, so it leaves out the user's other answers. Those that are
  // asked at one `time` are put back into one list.
  void Add(int64_t user, int64_t time, double rank) { answers_.emplace_back(user, time, rank); }
  // For a K of 10, of 20, and of `top_count` unless that is 0.
  void AddTo(int top_count, Metrics& metrics);

 private:
  std::vector<std::tuple<int64_t, int64_t, double>> answers_;
};

// How often one class or label was predicted, true, and both.
struct Matches {
  static constexpr int64_t kCounts = 3;

  void Add(bool is_predicted, bool is_true) {
    predicted += is_predicted ? 1 : 0;
    actual += is_true ? 1 : 0;
    both += is_predicted && is_true ? 1 : 0;
  }
  void operator+=(const Matches& more) {
    predicted += more.predicted;
    actual += more.actual;
    both += more.both;
  }
  double Precision() const { return predicted > 0 ? 1.0 * both / predicted : 0; }
  double Recall() const { return actual > 0 ? 1.0 * both / actual : 0; }
  bool occurs() const { return predicted + actual > 0; }
  double F1() const { return occurs() ? 2.0 * both / (predicted + actual) : 0; }

  int64_t predicted = 0;
  int64_t actual = 0;
  int64_t both = 0;
};

class Collectives;

// Replaces each with its sum over every worker.
void AllReduceMatches(Collectives& collectives, std::vector<Matches>& matches);

}  // namespace cleave
