#pragma once

#include <cstdint>
#include <span>

#include "common/graph/divide_up.h"
#include "common/job/job_plan.h"

namespace cleave {

// The vertices of each class, or with each label. Empty for other tasks.
struct LabelCounts {
  std::span<const int64_t> train;
  std::span<const int64_t> validation;
  // Edges between two of those vertices, and how many of them join vertices of one class.
  int64_t edges = 0;
  int64_t same_class_edges = 0;
};

// The facts about a job and its dataset that the choice of defaults goes by.
struct Problem {
  Problem(const JobPlan& job, const v1::Dataset& dataset, const LabelCounts& counts);

  // Users and items, as a rule.
  bool recommends() const { return links && relations == 1 && bipartite; }

  bool links;
  bool edges;  // An edge task.
  bool temporal;
  bool small;
  int64_t training;  // Labelled vertices, or edges.
  bool validates;
  bool typed = false;      // It has several vertex types or relations.
  bool bipartite = false;  // With one predicted relation: whether it joins two vertex types.
  bool has_other_relations = false;  // Than the predicted ones.
  bool featureless = false;          // Whether some vertex type is, and so learns embeddings.
  bool equal_inputs = true;          // All vertex types have equally many features.
  bool few_labels = false;  // A deep or unregularised model would only learn them by heart.
  bool very_few_labels = false;
  bool homophilous = false;
  int64_t inputs = 0;      // The widest vertex type's features, once encoded.
  int64_t outputs = 0;     // Classes or values.
  double relations = 0;    // Predicted edge types, each with its stored reverse.
  int64_t candidates = 0;  // The most destinations that a predicted edge could have.

 private:
  void CountRelations(const JobPlan& job, const v1::Dataset& dataset);
};

}  // namespace cleave
