#pragma once

// The three models as their papers state them: whole graph, double precision, project and then sum.

#include <cmath>
#include <map>
#include <string>

#include "tests/engine/test_graph.h"
#include "tests/worker/gradient_check.h"
#include "worker/models/model.h"

namespace cleave {

class PlainModel {
 public:
  using Weights = std::map<std::string, Values>;
  using Rows = std::vector<Values>;

  PlainModel(const TestGraph& graph, const std::vector<float>& features, ModelOptions options)
      : graph_(graph), options_(options) {
    for (auto row = features.begin(); row != features.end(); row += options.features) {
      features_.emplace_back(row, row + options.features);
    }
  }

  // A training pass has the dropout masks of step 0.
  Rows Logits(const Weights& weights, Pass pass) const {
    const double dropout = pass == Pass::kTraining ? options_.dropout : 0;
    Rows rows = Convolve(weights, 0, features_);
    for (int layer = 1; layer < options_.layers; ++layer) {
      const auto masks = KeyedRandom(options_.seed, Purpose::kDropout).With(0).With(layer - 1);
      for (int64_t vertex = 0; vertex < graph_.size(); ++vertex) {
        for (uint32_t i = 0; i < rows[vertex].size(); ++i) {
          const bool kept = masks.With(0).With(vertex).Bits(i) / 0x1p32 >= dropout;
          rows[vertex][i] = kept ? std::max(rows[vertex][i], 0.0) / (1 - dropout) : 0;
        }
      }
      rows = Convolve(weights, layer, rows);
    }
    return rows;
  }

  // The mean over every training vertex.
  double Loss(const Weights& weights) const {
    const Rows logits = Logits(weights, Pass::kTraining);
    double sum = 0;
    for (int64_t vertex = 0; vertex < graph_.size(); ++vertex) {
      if (graph_.splits[vertex] != Split::kTrain) continue;
      double total = 0;
      for (const double logit : logits[vertex]) total += std::exp(logit);
      sum += std::log(total) - logits[vertex][graph_.labels[vertex]];
    }
    return sum / std::ranges::count(graph_.splits, Split::kTrain);
  }

 private:
  static Rows Project(const Rows& rows, const Values& matrix) {
    const size_t width = rows[0].size();
    Rows out(rows.size(), Values(matrix.size() / width));
    for (size_t row = 0; row < rows.size(); ++row) {
      for (size_t i = 0; i < matrix.size(); ++i) {
        out[row][i / width] += matrix[i] * rows[row][i % width];
      }
    }
    return out;
  }

  static void AddScaled(Values& sum, const Values& row, double scale) {
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += scale * row[i];
  }

  std::vector<int64_t> SourcesWithOneLoop(int64_t vertex) const {
    std::vector<int64_t> sources = graph_.in_edges[vertex];
    std::erase(sources, vertex);
    sources.push_back(vertex);
    return sources;
  }

  Rows Convolve(const Weights& weights, int layer, const Rows& in) const {
    const auto named = [&](const char* name) -> const Values& {
      return weights.at("convs." + std::to_string(layer) + "." + name);
    };
    if (options_.type == ModelType::kSage) {
      const Rows messages = Project(in, named("lin_l.weight"));
      Rows out = Project(in, named("lin_r.weight"));
      for (int64_t to = 0; to < graph_.size(); ++to) {
        AddScaled(out[to], named("lin_l.bias"), 1);
        for (const int64_t from : graph_.in_edges[to]) {
          AddScaled(out[to], messages[from], 1.0 / graph_.in_edges[to].size());
        }
      }
      return out;
    }
    const Rows messages = Project(in, named("lin.weight"));
    Rows out(graph_.size(), named("bias"));
    for (int64_t to = 0; to < graph_.size(); ++to) {
      if (options_.type == ModelType::kGat) {
        Attend(messages, named("att_src"), named("att_dst"), to, out[to]);
        continue;
      }
      for (const int64_t from : SourcesWithOneLoop(to)) {
        const double degrees =
            (graph_.DegreeWithoutLoops(from) + 1) * (graph_.DegreeWithoutLoops(to) + 1);
        AddScaled(out[to], messages[from], 1 / std::sqrt(degrees));
      }
    }
    return out;
  }

  // Averages the heads if `out` is only as wide as one.
  void Attend(const Rows& messages, const Values& as_source, const Values& as_destination,
              int64_t to, Values& out) const {
    const size_t width = as_source.size() / options_.heads;
    const double share = static_cast<double>(out.size()) / as_source.size();
    for (size_t first = 0; first < as_source.size(); first += width) {
      Values sum(width);
      double total = 0;
      for (const int64_t from : SourcesWithOneLoop(to)) {
        double score = 0;
        for (size_t i = first; i < first + width; ++i) {
          score += as_source[i] * messages[from][i] + as_destination[i] * messages[to][i];
        }
        const double weight = std::exp(std::max(score, 0.2 * score));
        total += weight;
        for (size_t i = 0; i < width; ++i) sum[i] += weight * messages[from][first + i];
      }
      for (size_t i = 0; i < width; ++i) out[(first + i) % out.size()] += share * sum[i] / total;
    }
  }

  const TestGraph& graph_;
  const ModelOptions options_;
  Rows features_;
};

}  // namespace cleave
