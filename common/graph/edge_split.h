#pragma once

// How link prediction and edge tasks divide a graph's edges into training, validation and test.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "common/graph/graph_types.h"
#include "common/graph/vertex_table.h"

namespace cleave {

// One edge, with the columns that decide its split. A column that was not read has its kAbsent.
struct TypedEdge {
  static TypedEdge Of(const TopologyChunk& chunk, size_t index, int32_t destination,
                      int32_t place = edge_column::Place::kAbsent) {
    return {static_cast<int32_t>(chunk.sources[index]),
            destination,
            chunk.columns.At<edge_column::Type>(index),
            chunk.columns.At<edge_column::StoredSplit>(index),
            chunk.columns.At<edge_column::Time>(index),
            chunk.columns.At<edge_column::Weight>(index),
            chunk.columns.At<edge_column::Label>(index),
            chunk.columns.At<edge_column::Added>(index) != 0,
            place};
  }

  // Whether the user's files put it in the validation or the test split.
  bool IsHeldOut() const { return cleave::IsHeldOut(split); }
  bool HasLabel() const { return !std::isnan(label); }

  int32_t source;
  int32_t destination;
  int32_t type = 0;
  Split split = Split::kNone;
  int64_t time = kTimeless;
  float weight = 1;
  float label = edge_column::Label::kAbsent;
  bool added = false;
  // Among its destination's stored in-edges. Those that are stored as held out are counted apart.
  int32_t place = edge_column::Place::kAbsent;
};

using TakeEdge = std::function<void(const TypedEdge&)>;
// Hands over every edge of a graph, in an order that no layout changes.
using ScanEdges = std::function<void(const TakeEdge&)>;

// Which edges link prediction trains on, which it holds out, and which it must leave out because
// they would give a held-out one away.
//
// Say u -> v is held out. Any other edge between u and v may be the same fact again: a repeat, its
// reverse, or a type of the user's that mirrors it. So none carries a message, whatever its type or
// direction. Nor is one trained on, with one exception. Where each type has scores of its own, a
// type that does not mirror the held-out one is another fact, as relations of a knowledge graph
// are. In a temporal job, an edge from before the first held-out one is a real, earlier event, and
// is exempt from all this.
//
// An edge task predicts labels, and so splits only the edges that have one. There, two edges
// between u and v are often two facts, such as two payments, or each one's rating of the other. The
// rule above then applies only unless the training edges show that such edges have labels of their
// own.
//
// In a temporal job each target sees only earlier edges, so an edge with a time cannot give itself
// away. It carries messages to later targets, as a rule even if it is held out.
//
// Once settled it is immutable, and any number of threads may ask it.
class EdgeSplit {
 public:
  // Where the splits come from: the user's files, the latest times, or a hash of the two ends.
  enum class Rule : uint8_t { kStored, kByTime, kAtRandom };

  // A tenth each is held out for validation and for test.
  static constexpr int64_t kTenths = 10;

  struct Options {
    Rule rule = Rule::kStored;
    bool temporal = false;
    bool scores_by_type = false;  // Whether each edge type has its own scores, as in DistMult.
    // The job starts from weights that know the edges before this time, so kByTime cuts after them.
    int64_t trained_before = kTimeless;
    bool predicts_labels = false;  // For an edge task.
    bool trains = true;            // Otherwise the job only runs those weights.
  };

  // `targets` says, by edge type, which are predicted. A target's stored reverse must be one too.
  EdgeSplit(GraphTypes types, std::vector<bool> targets, const Options& options)
      : types_(std::move(types)), targets_(std::move(targets)), options_(options) {}

  // Scans the graph to place the cuts. Call it once, before the rest. Where the rule chooses at
  // random, it hashes `id_hashes`, the HashText of each vertex's id, so that a pair stays in its
  // split however the graph grows. Without them it hashes stable ids.
  void Settle(const ScanEdges& scan, std::vector<uint64_t> id_hashes = {});

  // kNone for an edge that is neither held out nor trained on.
  Split Of(const TypedEdge& edge) const;
  bool CarriesMessages(const TypedEdge& edge) const;
  bool MightGiveAway(const TypedEdge& edge) const { return !Twins(edge).empty(); }

  const GraphTypes& types() const { return types_; }
  bool IsTarget(int32_t type) const { return targets_[type]; }
  Rule rule() const { return options_.rule; }
  bool temporal() const { return options_.temporal; }
  bool predicts_labels() const { return options_.predicts_labels; }
  // Whether the job is temporal, and some training edge is later than a held-out one.
  bool mixes_times() const { return mixes_times_; }
  // Whether held-out edges are part of later targets' history. Their labels never are.
  bool shares_history() const;
  // Of the earliest held-out edge if the job is temporal, and otherwise kEndOfTime.
  int64_t first_held_out_time() const { return first_held_out_time_; }

 private:
  struct TypedPair {
    auto operator<=>(const TypedPair&) const = default;

    uint64_t pair;  // The same from both ends.
    int32_t type;
  };

  // What the rule says of the edge by itself.
  Split Assigned(const TypedEdge& edge) const;
  // A number below `choices` that depends only on the pair of vertices that the edge joins.
  int64_t RandomChoice(const TypedEdge& edge, int64_t choices) const;
  // The held-out edges that it might give away.
  std::span<const TypedPair> Twins(const TypedEdge& edge) const;
  bool IsPredicted(const TypedEdge& edge) const {
    return targets_[edge.type] && (!predicts_labels() || edge.HasLabel());
  }
  void CutByTime(const ScanEdges& scan);
  void SettleLabelled(const ScanEdges& scan);
  // Two types are mirrors if one joins nearly all of the other's `pairs`, which are sorted. This
  // notes one mirror for each edge that has any among its held-out twins.
  void FindMirrors(const std::vector<TypedPair>& pairs, const std::vector<TypedPair>& all);

  GraphTypes types_;
  std::vector<bool> targets_;
  Options options_;
  std::vector<uint64_t> id_hashes_;
  // If they are equal, the edges from then on are divided at random between the two splits.
  int64_t first_validation_ = kEndOfTime;
  int64_t first_test_ = kEndOfTime;
  int64_t first_held_out_time_ = kEndOfTime;
  bool mixes_times_ = false;
  bool pairs_are_separate_ = false;  // Target edges between two vertices have their own labels.
  std::vector<TypedPair> held_out_;  // Sorted.
  std::set<std::pair<int32_t, int32_t>> mirrors_;  // Pairs of edge types, in both orders.
};

// The splits' sizes, for a report. For links they count stored edges, so an undirected one counts
// twice.
struct EdgeSplitCounts {
  EdgeSplitCounts(const EdgeSplit& split, const ScanEdges& scan);

  int64_t train = 0;
  int64_t validation = 0;
  int64_t test = 0;
  int64_t left_out = 0;   // They join a held-out pair, and so carry no messages.
  int64_t untrained = 0;  // Those of them that would have been trained on, and are not.
  int64_t unseen = 0;     // Held-out edges with an end that no training edge has.
  int64_t first_held_out_time;
  bool mixes_times;
};

}  // namespace cleave
