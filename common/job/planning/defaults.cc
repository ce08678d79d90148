#include "common/job/planning/defaults.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "common/columns/encoders.h"
#include "common/graph/limits.h"
#include "common/graph/metric_names.h"
#include "common/job/job_config.h"
#include "common/job/link_plan.h"
#include "common/job/outputs.h"
#include "common/job/planning/choice_lines.h"
#include "common/job/planning/model_choice.h"
#include "common/job/planning/step_work.h"
#include "common/job/validation/complete_config.h"
#include "common/job/validation/dataset_fit.h"
#include "common/status.h"

namespace cleave {
namespace {

void ChooseLinkLoss(const Problem& problem, v1::JobConfig& config) {
  constexpr int64_t kMostSoftmaxCandidates = 20'000;
  constexpr int kSampledNegatives = 4;
  v1::LinkConfig& link = *config.mutable_link();
  // Within one type, a plain dot product cannot score a pair low because one end is inactive.
  const bool weighs = problem.relations > 1 || (problem.temporal && !problem.bipartite);
  if (!link.has_decoder()) link.set_decoder(weighs ? "distmult" : "dot");
  if (link.has_negatives()) return;
  const bool ranks = problem.recommends() || metric::TopCountOf(config.eval().metric()) > 0;
  if (ranks && !link.has_loss()) link.set_loss("softmax");
  if (link.has_loss() && link.loss() != "logistic") {
    link.set_negatives(kUsualSharedNegatives);
    return;
  }
  // In time, an edge's own negatives are as recent as it is, which shared ones cannot be.
  const bool softmax = !link.has_loss() && !problem.temporal && problem.small &&
                       problem.candidates <= kMostSoftmaxCandidates;
  link.set_negatives(softmax ? kAllNegatives : kSampledNegatives);
}

int64_t BatchFor(const Problem& problem) {
  constexpr int64_t kUsual = 1024;
  constexpr int64_t kOnSmallGraph = 8192;
  constexpr int64_t kMostLinks = 4096;
  // Targets at different times share few rows, so a step's cost follows its batch.
  if (problem.temporal && !problem.recommends()) {
    constexpr int64_t kLeastInTime = 128;
    constexpr int64_t kStepsPerEpochInTime = 64;
    return std::clamp<int64_t>(std::bit_floor<uint64_t>(problem.training / kStepsPerEpochInTime),
                               kLeastInTime, kUsual);
  }
  if (!problem.small || problem.temporal) return kUsual;
  if (problem.edges) {
    // A batch's own edges carry no messages, so it must be a small share of them.
    constexpr int64_t kLeastEdges = 32;
    constexpr int64_t kLeastStepsPerEpoch = 16;
    return std::clamp<int64_t>(std::bit_floor<uint64_t>(problem.training / kLeastStepsPerEpoch),
                               kLeastEdges, kOnSmallGraph);
  }
  if (!problem.links) return kOnSmallGraph;
  // Each step computes most vertices whatever its batch, so an epoch should not have many.
  constexpr int64_t kStepsPerEpoch = 64;
  return std::clamp<int64_t>(std::bit_ceil<uint64_t>(problem.training / kStepsPerEpoch), kUsual,
                             kMostLinks);
}

void ChooseOptimizer(const Problem& problem, v1::JobConfig& config) {
  constexpr double kHighLearningRate = 0.01;
  constexpr double kLowLearningRate = 0.003;
  constexpr double kDecayWithFewLabels = 5e-4;
  constexpr double kDecayOfLinkEmbeddings = 1e-4;
  constexpr double kDecayOfEdgeEmbeddings = 1e-3;
  v1::TrainConfig& train = *config.mutable_train();
  if (!train.has_batch_size()) train.set_batch_size(BatchFor(problem));
  if (train.has_lr()) return;
  train.set_lr(problem.small || problem.links || problem.few_labels ? kHighLearningRate
                                                                    : kLowLearningRate);
  if (train.has_weight_decay()) return;
  if (problem.few_labels) train.set_weight_decay(kDecayWithFewLabels);
  // Where embeddings are the only inputs, they soon learn the training labels by heart.
  if (problem.edges && problem.small && problem.inputs == 0) {
    train.set_weight_decay(kDecayOfEdgeEmbeddings);
  }
  const bool embeds = problem.featureless || config.model().embed_ids();
  if (!problem.links || !embeds || problem.relations > 1 ||
      config.model().type() == kLightGcnLayer) {
    return;
  }
  // In time, they would also learn who is active during training, which says little about later.
  train.set_weight_decay(problem.temporal && !problem.recommends() ? kDecayOfEdgeEmbeddings
                                                                   : kDecayOfLinkEmbeddings);
}

// The floating-point operations of a step, with sampling counted as their equivalent in time.
double StepCost(const Problem& problem, const JobPlan& job) {
  constexpr double kOperationsPerSampledEdge = 3000;
  // A multiplication and an addition, once forward and twice backward.
  constexpr double kOperationsPerScoredColumn = 6;
  const JobShape shape(job);
  const StepWork work = ExpectedWork(shape, shape.batch, 0);
  double cost = work.operations + kOperationsPerSampledEdge * work.edges;
  if (job.links && job.links->shares_negatives()) {
    const double edges = std::min<double>(problem.training, job.training.batch_size);
    cost +=
        kOperationsPerScoredColumn * job.model.hidden * edges *
        (job.links->shares_sample() ? std::min<int64_t>(job.links->negatives, problem.candidates)
                                    : problem.candidates);
  }
  return cost;
}

// Returns just the keys that say how long to train. `job` has every other key settled.
v1::JobConfig ChooseLength(const Problem& problem, const v1::JobConfig& stated,
                           const JobPlan& job) {
  constexpr double kBudget = 3e12;  // Operations, which two cores do in under a minute.
  constexpr double kLeastSteps = 200;
  constexpr double kMostSteps = 1000;
  constexpr int64_t kLeastEpochsOnSmallGraph = 3;
  constexpr int64_t kLeastEpochs = 30;
  constexpr int64_t kStepsBetweenValidations = 5;
  constexpr int64_t kPatientSteps = 150;
  constexpr int64_t kLeastPatience = 3;
  constexpr int64_t kLeastSlowPatience = 6;

  const int64_t steps_per_epoch = job.training.steps_per_epoch;
  const auto steps =
      static_cast<int64_t>(std::clamp(kBudget / StepCost(problem, job), kLeastSteps, kMostSteps));
  v1::JobConfig length;
  // Embeddings learn only when their vertex is in a batch, and so take many epochs.
  const bool is_slow = problem.links && (problem.temporal || problem.recommends());
  length.mutable_train()->set_epochs(
      std::max(problem.small && !is_slow ? kLeastEpochsOnSmallGraph : kLeastEpochs,
               DivideUp(steps, steps_per_epoch)));
  if (!problem.validates || stated.train().has_patience()) return length;
  const int64_t every = stated.eval().has_every()
                            ? stated.eval().every()
                            : DivideUp(kStepsBetweenValidations, steps_per_epoch);
  length.mutable_eval()->set_every(every);
  length.mutable_train()->set_patience(
      std::max(is_slow ? kLeastSlowPatience : kLeastPatience,
               DivideUp(DivideUp(kPatientSteps, steps_per_epoch), every)));
  return length;
}

// A job in the making. Users are told of the keys that the rules chose, and not of plain defaults,
// so it is kept in both forms.
struct Draft {
  // `keys` must be valid, and no default may depend on them.
  void Add(const v1::JobConfig& keys) {
    chosen.MergeFrom(keys);
    complete.MergeFrom(keys);
  }

  v1::JobConfig chosen;  // The stated keys and the chosen ones.
  v1::JobConfig complete = {};
};

absl::StatusOr<Draft> ChooseTraining(const Problem& problem, const v1::JobConfig& stated,
                                     const v1::Dataset& dataset) {
  Draft draft{stated};
  ChooseModel(problem, draft.chosen);
  if (problem.temporal) ChooseTimeKeys(problem, dataset, draft.chosen);
  if (!draft.chosen.model().has_edge_features() &&
      EncodedWidth(dataset.encoders().edge_features()) > 0) {
    draft.chosen.mutable_model()->set_edge_features(true);
  }
  if (problem.recommends() && !stated.link().has_negatives() && !stated.eval().has_metric() &&
      stated.link().loss() != "logistic") {
    draft.chosen.mutable_eval()->set_metric("ndcg_at_20");
  }
  if (problem.links) ChooseLinkLoss(problem, draft.chosen);
  // The squared error trains for the mean, while the least absolute error is the median's.
  if (stated.eval().metric() == metric::kMae && !stated.train().has_loss()) {
    draft.chosen.mutable_train()->set_loss("absolute");
  }
  ChooseOptimizer(problem, draft.chosen);
  CLEAVE_ASSIGN_OR_RETURN(draft.complete, CompleteJobConfig(draft.chosen));
  if (!stated.train().has_epochs()) {
    draft.Add(ChooseLength(
        problem, stated, CompileJob(draft.complete, WithoutUnusedInputs(draft.complete, dataset))));
  }
  return draft;
}

// Empty where the task's usual one will do. Accuracy hides how a model does on a rare class, and
// F1 stays at zero until it predicts a rare label, which would end training early.
std::string MetricFor(TaskKind task, const LabelCounts& counts, int64_t training) {
  const auto occurs = [](int64_t count) { return count > 0; };
  if (TraitsOf(task).outputs == OutputKind::kLabelLogits) {
    constexpr int64_t kRareLabelOneIn = 10;
    const bool rare = std::ranges::any_of(
        counts.train, [&](int64_t count) { return count * kRareLabelOneIn < training; });
    return rare ? metric::kRocAuc : "";
  }
  // A class is rare with under this share of an even part.
  constexpr double kRareOfTwo = 0.8;
  constexpr double kRareOfMany = 0.3;
  const int64_t classes = std::ranges::count_if(counts.train, occurs);
  const double least =
      (classes == 2 ? kRareOfTwo : kRareOfMany) * training / std::max<int64_t>(classes, 1);
  if (std::ranges::none_of(counts.train, [&](int64_t count) { return count > 0 && count < least; }))
    return "";
  const bool ranks =
      counts.validation.size() == 2 && std::ranges::all_of(counts.validation, occurs);
  return ranks ? metric::kRocAuc : metric::kMacroF1;
}

// Whether a pass over the whole graph saves more by finding neighbours' rows in the cache than an
// order costs. A job that names its partitioner may mean a layout that has been prepared for it.
bool GainsFromOrder(const v1::JobConfig& stated, const JobPlan& plain) {
  constexpr int64_t kManyEdges = 10'000'000;
  const bool evaluates = !stated.eval().has_every() || stated.eval().every() > 0;
  return plain.graph.edges >= kManyEdges && evaluates && plain.memory_budget == 0 && !plain.links &&
         !plain.sampling.temporal && !stated.parallel().has_order() &&
         !stated.parallel().has_partitioner();
}

}  // namespace

v1::Dataset WithoutUnusedInputs(const v1::JobConfig& config, v1::Dataset dataset) {
  const v1::ModelConfig& model = config.model();
  v1::Encoders& encoders = *dataset.mutable_encoders();
  if (!model.edge_features()) encoders.clear_edge_features();
  if (!model.edge_ages()) encoders.clear_time_span();
  if (model.type() == kLightGcnLayer && !model.input_layer() && !model.has_before()) {
    for (v1::VertexEncoders& type : *encoders.mutable_vertex_types()) type.clear_columns();
  }
  return dataset;
}

absl::StatusOr<ChosenJob> ChooseDefaults(const v1::JobConfig& stated, const JobPlan& plain,
                                         const v1::Dataset& dataset, const LabelCounts& counts) {
  Problem problem(plain, dataset, counts);
  CLEAVE_ASSIGN_OR_RETURN(Draft draft, ChooseTraining(problem, stated, dataset));
  if (problem.small && plain.memory_budget > 0 &&
      !CheckJobFits(draft.complete, WithoutUnusedInputs(draft.complete, dataset)).ok()) {
    // The choices for a small graph have each step take in most of it. Those for a large one can be
    // cut to fit a budget.
    problem.small = false;
    CLEAVE_ASSIGN_OR_RETURN(draft, ChooseTraining(problem, stated, dataset));
  }
  if (const std::string name = MetricFor(plain.task, counts, problem.training);
      !stated.eval().has_metric() && !name.empty()) {
    v1::JobConfig keys;
    keys.mutable_eval()->set_metric(name);
    draft.Add(keys);
  }
  if (GainsFromOrder(stated, plain)) {
    v1::JobConfig keys;
    keys.mutable_parallel()->set_order("propagation");
    draft.Add(keys);
  }
  ChosenJob job{draft.complete, DescribeChoices(stated, draft.chosen)};
  if (const v1::ModelConfig& model = job.config.model();
      problem.inputs > 0 && model.type() == kLightGcnLayer && !model.input_layer() &&
      !model.has_before()) {
    job.choices.emplace_back(
        "lightgcn learns from who is linked to whom, and uses no columns; "
        "model.type rgcn does");
  }
  return job;
}

}  // namespace cleave
