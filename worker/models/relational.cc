// R-GCN and RGAT. Each run of a fragment's lists is aggregated, multiplied by its own matrix, and
// added to its destinations. So the work grows with the edge types that a vertex has, not with all
// that the graph has.

#include <optional>

#include "worker/models/relation_attention.h"

namespace cleave {
namespace {

class Relational final : public Convolution {
 public:
  Relational(const LayerSetup& setup, const ModelOptions& model, bool is_input, Heads combination)
      : device_(setup.device),
        in_width_(setup.in_width),
        heads_(setup.spec.attends() ? model.heads : 1),
        averaged_(combination == Heads::kAveraged),
        head_width_(averaged_ ? setup.out_width : setup.out_width / heads_),
        weights_(setup, model, heads_ * head_width_),
        sums_(device_.stream()),
        products_(device_.stream()) {
    if (setup.spec.attends()) attention_.emplace(setup, model, weights_);
    bias_ = setup.parameters.Add(1, setup.out_width);
    setup.parameters.Name(bias_, setup.prefix + "bias", {setup.out_width}, 0);
    for (const int32_t type : model.source_types) widths_.push_back(model.input_widths[type]);
    widths_.insert(widths_.end(), model.input_widths.begin(), model.input_widths.end());
    if (!is_input) std::ranges::fill(widths_, in_width_);
  }

  void Forward(const Fragment& fragment, const LayerInput& in, Pass pass, Matrix out,
               const Epilogue& epilogue) override {
    weights_.Mix();
    edge_weights_ = attention_ ? attention_->Forward(fragment, in.messages)
                               : EdgeWeights{fragment.weights.data()};
    const bool keeps = pass == Pass::kTraining;
    const int64_t lists = fragment.list_destinations.size();
    const int64_t tile_rows =
        std::min(lists, TileRows(device_, std::max(heads_ * in_width_, out.columns)));
    const Matrix all_sums = Shape(sums_, keeps ? lists : tile_rows, heads_ * in_width_);
    const Matrix all_products = Shape(products_, tile_rows, out.columns);
    device_.Run(Fill{0, out});
    ForEachPiece(fragment, tile_rows, [&](int64_t run, int64_t first, int64_t count) {
      const Matrix sums = all_sums.Rows(keeps ? first : 0, count);
      const Matrix products = all_products.Rows(0, count);
      Chain chain = {Aggregate{Edges::Of(fragment).From(first), edge_weights_, in.messages, sums}};
      for (int64_t head = 0; head < heads_; ++head) {
        chain.emplace_back(
            Multiply{HeadSums(sums, run, head), HeadWeights(weights_.Of(run), run, head),
                     HeadOutput(products, head), HeadScale(), averaged_ && head > 0});
      }
      chain.emplace_back(AddRows{products, fragment.list_destinations.data() + first, out});
      device_.RunChain(chain);
    });
    if (out.rows == 0) return;
    Chain chain;
    epilogue(0, out, chain);
    device_.RunChain(chain);
  }

  Chain Backward(const Fragment& fragment, Chain chain, Matrix out_gradient,
                 const Matrix* message_gradient) override {
    device_.RunChain(chain);
    weights_.BeginGradient();
    const Matrix all_sums = Shape(sums_, fragment.list_destinations.size(), heads_ * in_width_);
    const int64_t tile_rows = products_.size() / out_gradient.columns;
    const Matrix all_products = Shape(products_, tile_rows, out_gradient.columns);
    ForEachPiece(fragment, tile_rows, [&](int64_t run, int64_t first, int64_t count) {
      const Matrix gradient = all_products.Rows(0, count);
      chain = {GatherRows{SourceRows::Of(out_gradient), fragment.list_destinations.data() + first,
                          0, gradient}};
      for (int64_t head = 0; head < heads_; ++head) {
        const Matrix sums = HeadSums(all_sums.Rows(first, count), run, head);
        const Matrix own = HeadOutput(gradient, head);
        chain.emplace_back(
            SumProducts{sums, own, HeadWeights(weights_.GradientOf(run), run, head), HeadScale()});
        if (message_gradient == nullptr && !attention_) continue;
        // The sums give way to their gradient. That of their padding is as zero as they are.
        chain.emplace_back(
            Multiply{own, Transposed(HeadWeights(weights_.Of(run), run, head)), sums, HeadScale()});
      }
      device_.RunChain(chain);
    });
    if (message_gradient != nullptr) {
      device_.Run(
          AggregateBackward{Edges::Of(fragment), edge_weights_, all_sums, *message_gradient});
    }
    if (attention_) attention_->Backward(fragment, all_sums, message_gradient);
    weights_.EndGradient();
    return {};
  }

 private:
  // Calls `body(run, first, count)` for stretches of at most `most` lists of one run.
  template <typename Body>
  void ForEachPiece(const Fragment& fragment, int64_t most, Body body) const {
    for (int64_t run = 0; run < std::ssize(widths_); ++run) {
      const int64_t end = fragment.run_starts[run + 1];
      for (int64_t first = fragment.run_starts[run]; first < end; first += most) {
        body(run, first, std::min(most, end - first));
      }
    }
  }

  Matrix HeadSums(Matrix sums, int64_t run, int64_t head) const {
    return sums.Columns(head * in_width_, widths_[run]);
  }
  Matrix HeadWeights(Matrix weights, int64_t run, int64_t head) const {
    return weights.Rows(0, widths_[run]).Columns(head * head_width_, head_width_);
  }
  Matrix HeadOutput(Matrix out, int64_t head) const {
    return averaged_ ? out : out.Columns(head * head_width_, head_width_);
  }
  float HeadScale() const { return averaged_ ? 1 / static_cast<float>(heads_) : 1; }

  Device& device_;
  const int64_t in_width_;
  const int64_t heads_;
  const bool averaged_;
  const int64_t head_width_;
  std::vector<int64_t> widths_;  // By run: of its sources' rows, without their padding.
  RelationWeights weights_;
  std::optional<RelationAttention> attention_;

  // Of the latest forward pass.
  EdgeWeights edge_weights_;
  Array<float> sums_;
  Array<float> products_;
};

}  // namespace

std::unique_ptr<Convolution> MakeRelational(const LayerSetup& setup, const ModelOptions& model,
                                            bool is_input, Heads combination) {
  return std::make_unique<Relational>(setup, model, is_input, combination);
}

}  // namespace cleave
