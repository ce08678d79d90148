#pragma once

// The layers as their papers state them: whole graph, double precision, project and then sum.

#include <cmath>
#include <map>
#include <numeric>
#include <string>
#include <utility>

#include "common/model/fused_stages.h"
#include "tests/engine/test_graph.h"
#include "tests/worker/gradient_check.h"
#include "worker/models/model.h"

namespace cleave {

class PlainModel {
 public:
  using Weights = std::map<std::string, Values>;
  using Rows = std::vector<Values>;

  PlainModel(const TestGraph& graph, const std::vector<float>& features,
             const ModelOptions& options)
      : graph_(graph), options_(options), stages_(*FusedStagesOf(*options.type)) {
    for (auto row = features.begin(); row != features.end(); row += options.features) {
      features_.emplace_back(row, row + options.features);
    }
  }

  // A training pass has the dropout masks of step 0. `hidden` gets the last layer's input.
  Rows Logits(const Weights& weights, Pass pass, Rows* hidden = nullptr) const {
    const double dropout = pass == Pass::kTraining ? options_.dropout : 0;
    Rows rows = features_;
    for (int layer = 0; layer + 1 < options_.layers; ++layer) {
      const std::string number = std::to_string(layer);
      const Rows in = std::exchange(rows, Convolve(weights, layer, rows));
      if (options_.recipe.residual != LayerRecipe::Residual::kNone)
        Add(rows, layer > 0 ? in : Project(in, weights.at("convs.0.res.weight")));
      const auto masks = KeyedRandom(options_.seed, Purpose::kDropout).With(0).With(layer);
      for (int64_t vertex = 0; vertex < graph_.size(); ++vertex) {
        if (options_.NormalizesOutput(layer)) {
          Normalize(rows[vertex], weights.at("norms." + number + ".weight"),
                    weights.at("norms." + number + ".bias"));
        }
        for (uint32_t i = 0; i < rows[vertex].size(); ++i) {
          const bool kept = masks.With(0).With(vertex).Bits(i) / 0x1p32 >= dropout;
          rows[vertex][i] = kept ? std::max(rows[vertex][i], 0.0) / (1 - dropout) : 0;
        }
      }
    }
    if (hidden != nullptr) *hidden = rows;
    return Convolve(weights, options_.layers - 1, rows);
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

  static void Add(Rows& sums, const Rows& rows, double scale = 1) {
    for (size_t row = 0; row < sums.size(); ++row) AddScaled(sums[row], rows[row], scale);
  }

  static Rows Affine(const Rows& rows, const Values& matrix, const Values& bias) {
    Rows out = Project(rows, matrix);
    Add(out, Rows(out.size(), bias));
    return out;
  }

  static Rows Rectified(Rows rows) {
    for (Values& row : rows) {
      for (double& value : row) value = std::max(value, 0.0);
    }
    return rows;
  }

  static void Normalize(Values& row, const Values& gain, const Values& shift) {
    const double mean = std::accumulate(row.begin(), row.end(), 0.0) / row.size();
    double variance = 0;
    for (const double value : row) variance += std::pow(value - mean, 2) / row.size();
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = (row[i] - mean) / std::sqrt(variance + 1e-5) * gain[i] + shift[i];
    }
  }

  Values AggregateAt(const Rows& messages, int64_t to) const {
    const bool by_degree = stages_.message == FusedStages::Message::kDegree;
    const auto sources = by_degree ? SourcesWithOneLoop(to) : graph_.in_edges[to];
    Values out(messages[to].size());
    if (stages_.aggregation == FusedStages::Aggregation::kMax && !sources.empty())
      out = messages[sources[0]];
    for (const int64_t from : sources) {
      const double degrees =
          (graph_.DegreeWithoutLoops(from) + 1) * (graph_.DegreeWithoutLoops(to) + 1);
      if (stages_.aggregation == FusedStages::Aggregation::kMax) {
        for (size_t i = 0; i < out.size(); ++i) out[i] = std::max(out[i], messages[from][i]);
      } else if (stages_.aggregation == FusedStages::Aggregation::kMean) {
        AddScaled(out, messages[from], 1.0 / sources.size());
      } else {
        AddScaled(out, messages[from], by_degree ? 1 / std::sqrt(degrees) : 1);
      }
    }
    return out;
  }

  Rows Convolve(const Weights& weights, int layer, const Rows& in) const {
    const auto named = [&](const std::string& name) -> const Values& {
      return weights.at("convs." + std::to_string(layer) + "." + name);
    };
    const auto linear = [&](const std::string& name, const Rows& rows) {
      return Affine(rows, named(name + "weight"), named(name + "bias"));
    };
    const Rows messages =
        stages_.projects() ? Rectified(linear(stages_.projection_name(), in)) : in;
    Rows out;
    if (stages_.attends()) {
      const Rows projected = Project(messages, named("lin.weight"));
      out.assign(graph_.size(), named("bias"));
      for (int64_t to = 0; to < graph_.size(); ++to) {
        Attend(projected, named("att_src"), named("att_dst"), to, out[to]);
      }
    } else {
      for (int64_t to = 0; to < graph_.size(); ++to) out.push_back(AggregateAt(messages, to));
      if (stages_.update == FusedStages::Update::kLinear)
        return Affine(out, named("lin.weight"), named("bias"));
      if (stages_.update == FusedStages::Update::kMlp) Add(out, in, 1 + named("eps")[0]);
      out = linear(stages_.update == FusedStages::Update::kMlp ? "nn.lins.0." : "lin_l.", out);
    }
    if (stages_.update == FusedStages::Update::kConcat)
      Add(out, Project(in, named("lin_r.weight")));
    return stages_.update == FusedStages::Update::kMlp ? linear("nn.lins.1.", Rectified(out)) : out;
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
  const FusedStages stages_;
  Rows features_;
};

inline PlainModel::Weights ByName(const std::vector<NamedTensor>& tensors) {
  PlainModel::Weights weights;
  for (const NamedTensor& tensor : tensors) {
    weights[tensor.name].assign(tensor.values.begin(), tensor.values.end());
  }
  return weights;
}

struct LayerChoice {
  std::shared_ptr<const LayerType> type;
  LayerRecipe recipe;
};

// Every custom layer, with and without a residual and layer norm.
inline std::vector<LayerChoice> AllLayers() {
  std::vector<LayerChoice> all;
  for (int choice = 0; choice < 3 * 4 * 3 * 2 * 2; ++choice) {
    const FusedStages stages{static_cast<FusedStages::Message>(choice % 3),
                             static_cast<FusedStages::Aggregation>(choice / 3 % 4),
                             static_cast<FusedStages::Update>(choice / 12 % 3)};
    if (stages.message != FusedStages::Message::kDegree ||
        stages.aggregation == FusedStages::Aggregation::kSum) {
      all.push_back({MakeFusedLayerType("custom", stages),
                     {static_cast<LayerRecipe::Norm>(choice / 36 % 2),
                      static_cast<LayerRecipe::Residual>(choice / 72)}});
    }
  }
  return all;
}

}  // namespace cleave
