#include "worker/tasks/link_loss.h"

#include "common/graph/limits.h"

namespace cleave {

Matrix LinkLoss::Add(Model& model, const Batch& batch, Matrix embeddings) {
  const LinkTargets& links = batch.links;
  Parameters& parameters = model.parameters();
  const int64_t edges = links.anchors.destinations;
  const int64_t width = embeddings.columns;
  const bool typed = model.relations().rows > 0;
  const SourceRows rows =
      model.WithRemoteRows(links.anchors, SourceRows::Of(embeddings), Pass::kTraining, remote_);
  const Matrix anchors = Shape(anchors_, edges, width);
  const Matrix relations = Shape(relations_, typed ? edges : 0, width);
  const Terms terms{links,
                    rows,
                    typed ? Shape(queries_, edges, width) : anchors,
                    LossScale(batch),
                    Shape(losses_, edges, 1),
                    Shape(queries_gradient_, edges, width),
                    Shape(gradient_, links.anchors.source_count(), width)};
  device_.Run(GatherRows{rows, links.anchors.sources.data(), 0, anchors});
  if (typed) {
    device_.RunFused(
        FusedOperations{GatherRows{SourceRows::Of(parameters.Weights(model.relations())),
                                   links.relations.sources.data(), 0, relations},
                        MultiplyElements{anchors, relations, terms.queries}});
  }
  if (options_.shares_negatives()) {
    AgainstShared(terms);
  } else {
    AgainstOwn(terms);
  }
  device_.Run(SumRows{terms.losses, parameters.Loss()});
  if (typed) {
    device_.RunFused(FusedOperations{
        MultiplyElements{terms.queries_gradient, anchors, anchors},
        MultiplyElements{terms.queries_gradient, relations, terms.queries_gradient}});
    AddToSources(links.relations, anchors, parameters.Gradient(model.relations()));
  }
  AddToSources(links.anchors, terms.queries_gradient, terms.rows_gradient);
  return model.ReturnRemoteGradients(links.anchors, terms.rows_gradient);
}

void LinkLoss::AgainstOwn(const Terms& terms) {
  const Edges edges = Edges::Of(terms.links.candidates);
  const Matrix scores = Shape(scores_, terms.queries.rows, 1 + options_.negatives);
  const EdgeWeights slopes{scores.data};
  device_.RunFused(FusedOperations{
      EdgeDot{edges, terms.rows, terms.queries, {scores.data, scores_.size(), 1, 1}},
      EdgeLoss{scores, terms.scale, terms.losses.data},
      Aggregate{edges, slopes, terms.rows, terms.queries_gradient}});
  device_.Run(AggregateBackward{edges, slopes, terms.queries, terms.rows_gradient});
}

void LinkLoss::AgainstShared(const Terms& terms) {
  const Fragment& anchors = terms.links.anchors;
  const Fragment& lists = terms.links.candidates;
  const Matrix all = Shape(candidates_, lists.destinations, terms.rows.width);
  const Matrix all_gradient = Shape(candidates_gradient_, all.rows, all.columns);
  device_.Run(GatherRows{terms.rows, lists.sources.data(), 0, all});
  device_.Run(Fill{0, all_gradient});
  const Matrix positives = Shape(positives_, terms.links.positives.destinations, all.columns);
  device_.Run(GatherRows{terms.rows, terms.links.positives.sources.data(), 0, positives});
  for (size_t type = 0; type + 1 < anchors.run_starts.size(); ++type) {
    const Matrix candidates = all.Rows(lists.run_starts[type], lists.RunSize(type));
    const int64_t end = anchors.run_starts[type + 1];
    const int64_t most = kMostLinkScores / (candidates.rows + 1) + 1;
    for (int64_t first = anchors.run_starts[type]; first < end; first += most) {
      const Matrix queries = terms.queries.Rows(first, std::min(most, end - first));
      const Matrix scores = Shape(scores_, queries.rows, candidates.rows);
      const Matrix gradient = terms.queries_gradient.Rows(first, queries.rows);
      const int32_t* answers = terms.links.answers.data() + first;
      const ElementwiseOperation loss =
          options_.shares_sample
              ? ElementwiseOperation(SharedNegativesLoss{
                    queries, positives.Rows(first, queries.rows), scores, answers,
                    options_.pairwise, terms.scale, terms.losses[first], gradient})
              : CrossEntropy{scores, answers, nullptr, terms.scale, terms.losses[first], scores};
      device_.RunFused(FusedOperations{
          MatMul{queries, Transposed(candidates), scores}, loss,
          MatMul{scores, candidates, gradient, 1, /*add=*/options_.shares_sample},
          SumOuterProducts{scores, queries,
                           all_gradient.Rows(lists.run_starts[type], candidates.rows)}});
    }
  }
  device_.Run(
      AggregateBackward{Edges::Of(lists), {.sums = true}, all_gradient, terms.rows_gradient});
  if (options_.shares_sample) AddToSources(terms.links.positives, positives, terms.rows_gradient);
}

void LinkLoss::AddToSources(const Fragment& lists, Matrix rows, Matrix out) {
  const Matrix scattered = Shape(scattered_, out.rows, out.columns);
  device_.RunFused(
      FusedOperations{AggregateBackward{Edges::Of(lists), {.sums = true}, rows, scattered},
                      AddRows{scattered, nullptr, out}});
}

}  // namespace cleave
