#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "common/graph/edge_split.h"
#include "worker/tasks/metrics.h"

namespace cleave {

// The held-out edges that link prediction is scored on. As in knowledge graph completion, each
// gives two queries, (head, relation, ?) and (?, relation, tail). The given end is the anchor, and
// the other is the answer. An edge that repeats is asked once. They are the same on every worker,
// and for every seed.
//
// A recommendation, or a link in time, is asked only in the direction that the files gave. In time,
// each event is asked, and its negative may be any other vertex that exists by then.
struct LinkQueries {
  struct Query {
    int32_t anchor;
    int32_t relation;  // Whose vector scores it.
    int32_t answer;
    int32_t negative = -1;  // Another vertex of its type that is no known answer, if one was found.
    // Its range of `known`: the true answers that a filtered rank leaves out.
    int64_t first_known = 0;
    int64_t end_known = 0;
    bool backward = false;  // Whether it runs against an edge whose reverse is not stored.
    bool forward = false;   // Whether it runs as the files gave the edge.
    bool is_own_candidate =
        false;         // Whether the anchor is among those that the answer is ranked in.
    int64_t time = 0;  // Only in a temporal job.
  };

  // Every metric that follows from the answers' ranks.
  class Tally {
   public:
    // `own_place` is 1 if the anchor itself scores above the answer, a half in a tie, and else 0.
    void Add(const Query& query, double rank, double own_place);
    void AddTo(const LinkQueries& queries, Metrics& metrics);

   private:
    RankTally ranks_;
    TopTally tops_;
  };

  // Samples `most` edges from a split that has more. `top_count` is as LinkPlan's, and with it
  // whole users are sampled. It scans the edges twice.
  LinkQueries(const EdgeSplit& split, const ScanEdges& scan, int64_t most, int top_count = 0);

  // How many scores it takes to rank every answer among all the vertices of its type.
  int64_t ScoresToRank() const;

  // What ranking candidates by how often they answer the same question in training would score,
  // for validation and for test. Without `ranks` it leaves out MRR and hits.
  std::array<Metrics, 2> Popularity(const EdgeSplit& split, const ScanEdges& scan,
                                    bool ranks) const;

  // How many vertices an answer is ranked among, itself included.
  int64_t CandidatesOf(const Query& query) const;

  GraphTypes types;
  int top_count;
  // Whether each user that is asked has all its answers asked, as recall and NDCG need.
  bool has_whole_users = true;
  // For validation and for test, by the type of the answer, and then by time.
  std::array<std::vector<Query>, 2> queries;
  // For each anchor and relation that is asked, all its answers in any split, ascending.
  std::vector<int32_t> known;
};

}  // namespace cleave
