#include "common/model/fused_stages.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/model/model_options.h"

namespace cleave {
namespace {

using Update = FusedStages::Update;

// Declares one layer's parameters, under the names and shapes of PyG's modules. The order of its
// calls is stored in checkpoints and decides the initial weights: see ParameterLayout.
class FusedParameters {
 public:
  FusedParameters(const FusedStages& stages, const ModelOptions& model, int index,
                  ParameterLayout& layout)
      : stages_(stages),
        model_(model),
        index_(index),
        in_(model.InWidth(index)),
        out_(model.OutWidth(index)),
        layout_(layout) {}

  void DeclareAll() {
    if (stages_.relational) {
      DeclareRelational();
    } else if (stages_.is_gatv2()) {
      DeclareDynamicAttention();
    } else if (stages_.attends()) {
      DeclareAttention();
    } else {
      DeclareAggregation();
    }
    if (stages_.projects()) DeclareLinear(stages_.projection_name(), in_, in_);
    if (stages_.update == Update::kMlp) DeclareLinear("nn.lins.1.", out_, out_);
    if (stages_.attends() && stages_.update == Update::kConcat) {
      layout_.DeclareMatrix(ConvPrefix(index_) + "lin_r.weight", in_, out_);
    }
    if (model_.edge_width > 0) DeclareEdgeWeights();
  }

 private:
  // GCNConv, SAGEConv or GINConv. SAGEConv's two matrices lie side by side, as one GEMM's.
  void DeclareAggregation() {
    const bool concatenates = stages_.update == Update::kConcat;
    const ParameterBlock weights = layout_.Allocate(out_, concatenates ? 2 * in_ : in_);
    const ParameterBlock bias = layout_.Allocate(1, out_);
    if (stages_.update == Update::kLinear) {
      Declare("lin.weight", {out_, in_}, weights, GlorotBound(out_, in_));
      Declare("bias", {out_}, bias, 0);
      return;
    }
    const std::string linear = stages_.linear_name();
    Declare(linear + "weight", {out_, in_}, weights.Columns(0, in_), LinearBound(in_));
    Declare(linear + "bias", {out_}, bias, LinearBound(in_));
    if (concatenates) {
      Declare("lin_r.weight", {out_, in_}, weights.Columns(in_, in_), LinearBound(in_));
    } else {
      // GIN's extra weight on a vertex's own row. It is loaded, but has no gradient.
      Declare("eps", {1}, layout_.Allocate(1, 1), 0);
    }
  }

  // GATConv.
  void DeclareAttention() {
    const int64_t heads = model_.heads;
    const ParameterBlock weights = layout_.Allocate(heads * HeadWidth(), in_);
    Declare("lin.weight", {weights.rows, in_}, weights, GlorotBound(weights.rows, in_));
    DeclareAttentionVectors({1, heads, HeadWidth()});
    Declare("bias", {out_}, layout_.Allocate(1, out_), 0);
  }

  // GATv2Conv.
  void DeclareDynamicAttention() {
    const int64_t width = model_.heads * HeadWidth();
    for (const std::string linear : {"lin_l.", "lin_r."}) {
      Declare(linear + "weight", {width, in_}, layout_.Allocate(width, in_),
              GlorotBound(width, in_));
      Declare(linear + "bias", {width}, layout_.Allocate(1, width), LinearBound(in_));
    }
    Declare("att", {1, model_.heads, HeadWidth()}, layout_.Allocate(1, width),
            GlorotBound(model_.heads, HeadWidth()));
    Declare("bias", {out_}, layout_.Allocate(1, out_), 0);
  }

  // A linear map of an edge's features is added to its message. GATv2 scores that sum, while the
  // other kinds of attention add a score of the features themselves.
  void DeclareEdgeWeights() {
    const int64_t width = model_.edge_width;
    const int64_t columns = stages_.attends() ? model_.heads * HeadWidth() : out_;
    if (stages_.relational) {
      const int64_t relations = std::ssize(model_.source_types);
      Declare("edge_weight", {relations, width, columns},
              layout_.Allocate(relations * width, columns), LinearBound(width));
    } else {
      layout_.DeclareMatrix(ConvPrefix(index_) + "lin_edge.weight", width, columns);
    }
    if (!stages_.attends() || stages_.is_gatv2()) return;
    Declare("att_edge", {model_.heads, width}, layout_.Allocate(model_.heads, width),
            LinearBound(width));
  }

  // RGCNConv, with a root matrix for each vertex type, and attention for RGAT.
  void DeclareRelational() {
    const int64_t relations = std::ssize(model_.source_types);
    const int64_t types = std::ssize(model_.input_widths);
    const int64_t matrices = model_.bases > 0 ? model_.bases : relations;
    const int64_t columns = stages_.attends() ? model_.heads * HeadWidth() : out_;
    const double bound = GlorotBound(in_, columns);
    Declare("weight", {matrices, in_, columns}, layout_.Allocate(matrices, in_ * columns), bound);
    Declare("root", types > 1 ? std::vector{types, in_, columns} : std::vector{in_, columns},
            layout_.Allocate(types, in_ * columns), bound);
    if (model_.bases > 0) {
      Declare("comp", {relations, matrices}, layout_.Allocate(relations, matrices),
              GlorotBound(relations, matrices));
    }
    if (stages_.attends()) DeclareAttentionVectors({model_.heads, columns});
    Declare("bias", {out_}, layout_.Allocate(1, out_), 0);
  }

  // The sources' vectors lie above the destinations', as one GEMM's.
  void DeclareAttentionVectors(const std::vector<int64_t>& shape) {
    const int64_t heads = model_.heads;
    const ParameterBlock vectors = layout_.Allocate(2 * heads, shape.back());
    const double bound = GlorotBound(heads, vectors.columns);
    Declare("att_src", shape, vectors.Rows(0, heads), bound);
    Declare("att_dst", shape, vectors.Rows(heads, heads), bound);
  }

  void DeclareLinear(const std::string& linear, int64_t from, int64_t to) {
    layout_.DeclareLinear(ConvPrefix(index_) + linear, from, to);
  }

  void Declare(const std::string& name, std::vector<int64_t> shape, ParameterBlock block,
               double bound) {
    layout_.Declare({ConvPrefix(index_) + name, std::move(shape), block, bound});
  }

  // A layer that gives the outputs averages its heads, and the others concatenate theirs.
  int64_t HeadWidth() const { return model_.IsBare(index_) ? out_ : out_ / model_.heads; }

  const FusedStages& stages_;
  const ModelOptions& model_;
  const int index_;
  const int64_t in_;
  const int64_t out_;
  ParameterLayout& layout_;
};

class FusedLayerType final : public LayerType {
 public:
  FusedLayerType(std::string name, const FusedStages& stages)
      : name_(std::move(name)), stages_(stages) {}

  const FusedStages& stages() const { return stages_; }
  std::string_view name() const override { return name_; }

  LayerSettings settings() const override {
    return {.heads = stages_.attends(),
            .bases = stages_.relational,
            .edge_weights = !stages_.attends() && !stages_.takes_maximum()};
  }

  SamplerNeeds needs() const override {
    const bool by_degree = stages_.message == FusedStages::Message::kDegree;
    return {.degree_normalized = by_degree,
            .replaces_self_loops = by_degree || (stages_.attends() && !stages_.relational),
            .rescales_sample = stages_.aggregation == FusedStages::Aggregation::kSum,
            .relational = stages_.relational,
            .input_edges_by_source = stages_.attends() || stages_.projects()};
  }

  void DeclareParameters(const ModelOptions& model, int index,
                         ParameterLayout& layout) const override {
    FusedParameters(stages_, model, index, layout).DeclareAll();
  }

  LayerFootprint Footprint(const ModelOptions& model, int index) const override {
    const auto in = static_cast<double>(model.InWidth(index));
    const auto out = static_cast<double>(model.OutWidth(index));
    const double heads = stages_.attends() ? static_cast<double>(model.heads) : 0;
    const double aggregated =
        in * (std::max(heads, 1.0) + (stages_.update == Update::kConcat ? 1 : 0));
    LayerFootprint footprint{.weights = aggregated * out,
                             .aggregated_width = aggregated,
                             .heads = heads,
                             .gathers_input = stages_.attends() || stages_.projects()};
    // Only the last layer's heads each have the whole width.
    if (heads > 0 && !model.IsBare(index)) footprint.weights -= (heads - 1) * in * out;
    AddOptionalStages(in, out, footprint);
    // Each edge's row, its features if they are gathered, and their sum for each destination.
    const auto edge = static_cast<double>(model.edge_width);
    footprint.weights += edge * out;
    footprint.aggregated_width += edge * std::max(heads, 1.0);
    footprint.edge_width = edge > 0 ? 1 + 2 * edge + 2 * heads : 0;
    if (stages_.is_gatv2()) {
      const double width = model.IsBare(index) ? heads * out : out;
      footprint.weights += in * width;
      footprint.kept_width += 4 * width;
      footprint.source_copies += 2 * width / in;
      if (edge > 0) footprint.edge_width += 2 * width;
    }
    if (stages_.relational) {
      // A matrix for each edge type, and a root's for each vertex type.
      footprint.weights *=
          static_cast<double>(model.source_types.size() + model.input_widths.size());
    }
    return footprint;
  }

 private:
  void AddOptionalStages(double in, double out, LayerFootprint& footprint) const {
    if (stages_.projects()) {
      footprint.weights += in * in;
      footprint.source_copies = 2;  // The projected rows and their gradient.
    }
    if (stages_.takes_maximum()) footprint.kept_width += in;  // The argmax.
    if (stages_.update == Update::kMlp) {
      footprint.weights += out * out;
      footprint.kept_width += 2 * out;  // The MLP's hidden row and its gradient.
    }
  }

  const std::string name_;
  const FusedStages stages_;
};

}  // namespace

std::shared_ptr<const LayerType> MakeFusedLayerType(std::string name, const FusedStages& stages) {
  return std::make_shared<FusedLayerType>(std::move(name), stages);
}

const FusedStages* FusedStagesOf(const LayerType& type) {
  const auto* fused = dynamic_cast<const FusedLayerType*>(&type);
  return fused == nullptr ? nullptr : &fused->stages();
}

}  // namespace cleave
