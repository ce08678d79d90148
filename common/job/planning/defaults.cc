#include "common/job/planning/defaults.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/columns/encoders.h"
#include "common/graph/limits.h"
#include "common/graph/metric_names.h"
#include "common/job/dataset_view.h"
#include "common/job/edge_types.h"
#include "common/job/job_config.h"
#include "common/job/link_plan.h"
#include "common/job/outputs.h"
#include "common/job/planning/choice_lines.h"
#include "common/job/planning/step_work.h"
#include "common/job/validation/complete_config.h"
#include "common/job/validation/dataset_fit.h"
#include "common/status.h"

namespace cleave {
namespace {

// Up to here a batch's neighbours cover much of the graph anyway, so depth and large batches are
// cheap.
constexpr int64_t kMostSmallVertices = 50'000;

int64_t DivideUp(int64_t count, int64_t size) { return (count + size - 1) / size; }

// Whether edges join vertices of one class far more often than chance would.
bool IsHomophilous(const LabelCounts& counts) {
  constexpr int64_t kFewestEdges = 20;
  if (counts.edges < kFewestEdges) return false;
  double total = 0;
  double squares = 0;
  for (size_t label = 0; label < counts.train.size(); ++label) {
    const auto count = static_cast<double>(counts.train[label] + counts.validation[label]);
    total += count;
    squares += count * count;
  }
  const double by_chance = squares / (total * total);
  return counts.same_class_edges >= std::midpoint(by_chance, 1.0) * counts.edges;
}

// The facts about a job and its dataset that the rules go by.
struct Problem {
  Problem(const JobPlan& job, const v1::Dataset& dataset, const LabelCounts& counts)
      : links(job.predicts_links()),
        edges(job.labels_edges()),
        temporal(job.sampling.temporal),
        small(job.graph.vertices <= kMostSmallVertices),
        training(job.training.targets),
        validates(job.evaluation.epochs_per_validation > 0) {
    CountRelations(job, dataset);
    for (int type = 0; type < dataset.vertex_types_size(); ++type) {
      inputs = std::max<int64_t>(inputs, FeatureWidth(dataset, type));
      featureless = featureless || FeatureWidth(dataset, type) == 0;
      equal_inputs = equal_inputs && FeatureWidth(dataset, type) == FeatureWidth(dataset, 0);
    }
    if (links) return;
    outputs = job.model.TaskOutputs();
    validates = validates && HasValidationLabels(job, dataset);
    if (edges) return;
    constexpr int64_t kManyLabels = 1000;
    few_labels = training < std::max(kManyLabels, inputs);
    constexpr int64_t kLabelsForAnOutput = 50;
    very_few_labels = few_labels && training < kLabelsForAnOutput * outputs;
    homophilous = IsHomophilous(counts);
  }

  // An edge type and its stored reverse count as one relation.
  void CountRelations(const JobPlan& job, const v1::Dataset& dataset) {
    const std::vector<int> reverses = ReverseTypes(dataset);
    double all_relations = 0;
    for (int type = 0; type < dataset.edge_types_size(); ++type) {
      const int reverse = reverses[type];
      const double share = reverse >= 0 && reverse != type ? 0.5 : 1;
      all_relations += share;
      if (!job.links || !job.links->predicted_types[type]) continue;
      relations += share;
      bipartite = dataset.edge_types(type).from() != dataset.edge_types(type).to();
      candidates =
          std::max(candidates, dataset.vertex_types(dataset.edge_types(type).to()).count());
    }
    has_other_relations = all_relations > relations;
    typed = !dataset.edge_types().empty() && (dataset.vertex_types_size() > 1 || all_relations > 1);
  }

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
};

int LayersFor(const Problem& problem, const v1::ModelConfig& model) {
  constexpr int kDeepResidualLayers = 8;
  if (problem.links) return problem.relations > 1 || problem.temporal ? 1 : 2;
  if (problem.temporal || problem.few_labels || problem.typed || problem.edges) return 2;
  if (!problem.small) return 3;
  return model.layer().residual() ? kDeepResidualLayers : 2;
}

int HiddenFor(const Problem& problem, int layers) {
  constexpr int kNarrow = 32;
  constexpr int kMedium = 64;
  constexpr int kWide = 128;
  // A deep model with few inputs and outputs can be narrow.
  constexpr int kMostShallowLayers = 4;
  constexpr int64_t kMostNarrowInputs = 64;
  constexpr int64_t kMostNarrowOutputs = 8;
  if (problem.edges && problem.small) return kNarrow;
  if (problem.temporal) return kMedium;
  if (problem.small && layers > kMostShallowLayers && problem.inputs <= kMostNarrowInputs &&
      problem.outputs <= kMostNarrowOutputs) {
    return kNarrow;
  }
  return problem.small || problem.links || problem.few_labels ? kMedium : kWide;
}

double DropoutFor(const Problem& problem) {
  constexpr double kWithManyLabels = 0.2;
  constexpr double kWithFewLabels = 0.5;
  constexpr double kWithVeryFewLabels = 0.7;
  if (problem.links) return 0;
  if (!problem.few_labels) return kWithManyLabels;
  return problem.very_few_labels ? kWithVeryFewLabels : kWithFewLabels;
}

// A link model must tell vertices apart, which a few inputs may not. Beside richer ones, embeddings
// only learn the training edges by heart.
bool GainsFromIdEmbeddings(const Problem& problem) {
  constexpr int64_t kFewInputs = 16;
  return problem.links && problem.small && problem.inputs > 0 && problem.inputs <= kFewInputs;
}

// Each learned embedding has one owner. The section may be incomplete, so PartCount cannot tell.
bool AllowsLearnedEmbeddings(const v1::ParallelConfig& parallel) {
  return parallel.has_replicas() ? parallel.replicas() == 1 : parallel.mode() != "data";
}

// Where items have many purchases each, who bought them says more than their columns do.
bool SuitsLightGcn(const Problem& problem, const v1::ParallelConfig& parallel) {
  constexpr int64_t kFewestEdgesForAnItem = 5;
  return problem.recommends() && !problem.has_other_relations &&
         AllowsLearnedEmbeddings(parallel) &&
         (problem.inputs == 0 || problem.training >= kFewestEdgesForAnItem * problem.candidates);
}

// It has no weights, so any around it must give its rows their widths.
void CompleteLightGcn(const Problem& problem, v1::ModelConfig& model) {
  v1::ModelConfig chosen;
  chosen.set_dropout(0);
  chosen.set_edge_features(false);
  if (problem.temporal) chosen.set_edge_ages(false);
  if (problem.edges) chosen.set_edge_labels(false);
  if (!problem.links && problem.inputs > 0 && !model.has_before()) chosen.set_input_layer(true);
  if (!problem.links && !problem.edges && !model.has_after()) chosen.set_output_layer(true);
  chosen.MergeFrom(model);
  model = chosen;
}

void ChooseModel(const Problem& problem, v1::JobConfig& config) {
  v1::ModelConfig& model = *config.mutable_model();
  const int hops = StatedHops(config.sampler());
  // Whoever sizes a model means GraphSAGE, unless they name another.
  const bool unsized = !model.has_layers() && !model.has_hidden() && hops == 0;
  if (!model.has_type() && model.has_module()) model.set_type(kTorchLayer);
  if (!model.has_type() && model.has_layer() && problem.typed && !model.layer().has_message() &&
      !model.layer().has_aggregation() && !model.layer().has_update() && !problem.equal_inputs) {
    model.set_type("rgcn");
  }
  if (model.ByteSizeLong() == 0 && SuitsLightGcn(problem, config.parallel())) {
    model.set_type(kLightGcnLayer);
  }
  if (!model.has_type() && !model.has_layer()) {
    // Ages tell only through a non-linearity, which a model of one layer would otherwise lack.
    if (unsized && problem.links && problem.temporal && !model.has_output_layer() &&
        !model.has_after()) {
      model.set_output_layer(true);
    }
    if (unsized && !model.has_embed_ids() && GainsFromIdEmbeddings(problem) &&
        AllowsLearnedEmbeddings(config.parallel())) {
      model.set_embed_ids(true);
    }
    if (problem.typed) {
      model.set_type("rgcn");
    } else if (problem.temporal) {
      model.set_type("sage");
    } else if (unsized && !problem.links && !problem.edges && !problem.few_labels) {
      model.mutable_layer()->set_residual(true);
      model.mutable_layer()->set_normalization("layer");
    } else if (unsized && problem.very_few_labels && problem.homophilous) {
      // It has half of GraphSAGE's weights, since it treats a vertex as one more neighbour.
      model.set_type("gcn");
    } else {
      model.set_type("sage");
    }
  }
  if (!model.has_layers()) model.set_layers(hops > 0 ? hops : LayersFor(problem, model));
  if (const int heads = std::max(model.heads(), 1); !model.has_hidden())
    model.set_hidden(DivideUp(HiddenFor(problem, model.layers()), heads) * heads);
  if (model.type() == kLightGcnLayer) CompleteLightGcn(problem, model);
  if (!model.has_dropout()) model.set_dropout(DropoutFor(problem));
}

// A module or LightGCN may have no use for edges' inputs, so a job must ask for their ages.
void ChooseTimeKeys(const Problem& problem, const v1::Dataset& dataset, v1::JobConfig& config) {
  constexpr std::array kLatestFanouts = {20, 10, 5};
  constexpr int kFurtherFanout = 2;
  v1::ModelConfig& model = *config.mutable_model();
  if (!model.has_edge_ages() && model.type() != kTorchLayer && dataset.encoders().time_span() > 0) {
    model.set_edge_ages(true);
  }
  v1::SamplerConfig& sampler = *config.mutable_sampler();
  if (!sampler.has_type()) sampler.set_type(kLatestSampler);
  if (!problem.links && !sampler.has_temporal()) sampler.set_temporal(true);
  if (sampler.has_fanout() || !sampler.fanouts().empty()) return;
  for (int hop = 0; hop < model.layers(); ++hop) {
    // Links depend most on the last few events, so they skip the first entry.
    const int entry = problem.links ? hop + 1 : hop;
    sampler.add_fanouts(entry < std::ssize(kLatestFanouts) ? kLatestFanouts[entry]
                                                           : kFurtherFanout);
  }
}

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

// One type without times among those to predict would have them all split at random, and so let
// the model see the future.
ChosenJob ChooseTimedTypes(const v1::JobConfig& stated, const v1::Dataset& dataset) {
  ChosenJob job{stated};
  if (!stated.link().edge_types().empty() || stated.link().has_temporal() ||
      CompileLinks(stated, dataset).split_rule != EdgeSplit::Rule::kAtRandom) {
    return job;
  }
  const std::vector<int> reverses = ReverseTypes(dataset);
  std::set<std::string> names;
  for (int type = 0; const v1::EdgeType& edges : dataset.edge_types()) {
    const bool added = reverses[type++] >= 0 && edges.name().starts_with("rev_");
    if (edges.timed() && !added) names.insert(edges.name());
  }
  if (names.empty()) return job;
  job.config.mutable_link()->mutable_edge_types()->Assign(names.begin(), names.end());
  job.choices.push_back(
      absl::StrCat("chose to predict the edges that have times: ", absl::StrJoin(names, ", ")));
  return job;
}

// Whether labels that the import stored as classes are quantities: they are all numbers, and either
// some have fractions or hardly any two vertices share one.
bool LooksLikeQuantities(const v1::VertexType& type) {
  constexpr int kMostSureClasses = 10;
  const auto is_number = [](const std::string& name) { return NumberNamed(name).has_value(); };
  const auto is_fraction = [](const std::string& name) {
    return std::fmod(NumberNamed(name).value_or(0), 1) != 0;
  };
  return type.classes_size() > kMostSureClasses && std::ranges::all_of(type.classes(), is_number) &&
         (type.classes_size() > type.labelled() / 2 ||
          std::ranges::any_of(type.classes(), is_fraction));
}

ChosenJob ChooseTaskByLabels(const v1::JobConfig& stated, const v1::Dataset& dataset) {
  ChosenJob job{stated};
  if (stated.has_task()) return job;
  if (const int edges = TargetEdgeType(stated, dataset);
      edges >= 0 && dataset.edge_types(edges).rows().labelled() > 0 &&
      (stated.has_target()
           ? TargetType(stated, dataset) < 0
           : std::ranges::none_of(dataset.vertex_types(), &v1::VertexType::labelled))) {
    const v1::VertexType& rows = dataset.edge_types(edges).rows();
    const bool quantities = !rows.value_names().empty() || LooksLikeQuantities(rows);
    job.config.set_task(
        TraitsOf(quantities ? TaskKind::kEdgeRegression : TaskKind::kEdgeClassification).name);
    job.choices.push_back(absl::StrCat("chose the task ", job.config.task(),
                                       ": the edges' labels are ",
                                       quantities ? "quantities" : "classes"));
    return job;
  }
  const int target = TargetType(stated, dataset);
  if (stated.eval().has_metric() || target < 0) return job;
  const v1::VertexType& type = dataset.vertex_types(target);
  if (type.value_names().empty() && !LooksLikeQuantities(type)) return job;
  job.config.set_task(
      TraitsOf(type.binary_values() ? TaskKind::kMultilabel : TaskKind::kRegression).name);
  job.choices.push_back(absl::StrCat("chose the task ", job.config.task(), ": the labels are ",
                                     type.binary_values() ? "rows of 0 and 1" : "quantities"));
  return job;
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

ChosenJob ChooseTask(const v1::JobConfig& stated, const v1::Dataset& dataset) {
  if (PredictsLinks(stated)) return ChooseTimedTypes(stated, dataset);
  ChosenJob job = ChooseTaskByLabels(stated, dataset);
  const int target = PredictsEdgeLabels(job.config) ? -1 : TargetType(job.config, dataset);
  if (target < 0 || stated.sampler().has_temporal()) return job;
  if (const v1::VertexType& type = dataset.vertex_types(target);
      type.timed() || type.targets() > 0) {
    job.config.mutable_sampler()->set_temporal(true);
    job.choices.emplace_back(
        "chose sampler.temporal: each target sees the graph as of its own time");
  }
  return job;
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
