#include "common/job/job_defaults.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/columns/encoders.h"
#include "common/graph/limits.h"
#include "common/graph/metric_names.h"
#include "common/job/dataset_view.h"
#include "common/job/edge_types.h"
#include "common/job/job_config.h"
#include "common/job/job_fit.h"
#include "common/job/link_config.h"
#include "common/job/model_config.h"
#include "common/job/step_work.h"
#include "common/job/task_config.h"
#include "common/status.h"
#include "google/protobuf/text_format.h"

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

// What the rules go by.
struct Problem {
  Problem(const v1::JobConfig& job, const v1::Dataset& dataset, const LabelCounts& counts)
      : links(PredictsLinks(job)),
        small(VertexCount(dataset) <= kMostSmallVertices),
        training(TrainingTargets(job, dataset)) {
    const std::vector<bool> predicted = PredictedEdgeTypes(job, dataset);
    const std::vector<int> reverses = ReverseTypes(dataset);
    double all_relations = 0;
    for (int type = 0; type < dataset.edge_types_size(); ++type) {
      const int reverse = reverses[type];
      const double share = reverse >= 0 && reverse != type ? 0.5 : 1;
      all_relations += share;
      if (!links || !predicted[type]) continue;
      relations += share;
      candidates =
          std::max(candidates, dataset.vertex_types(dataset.edge_types(type).to()).count());
    }
    typed = !dataset.edge_types().empty() && (dataset.vertex_types_size() > 1 || all_relations > 1);
    for (int type = 0; type < dataset.vertex_types_size(); ++type) {
      inputs = std::max<int64_t>(inputs, FeatureWidth(dataset, type));
      featureless = featureless || FeatureWidth(dataset, type) == 0;
    }
    validates = !job.eval().has_every() || job.eval().every() > 0;
    if (links) return;
    outputs = OutputWidth(job, dataset);
    validates = validates && dataset.vertex_types(TargetType(job, dataset)).splits().val() > 0;
    constexpr int64_t kManyLabels = 1000;
    few_labels = training < std::max(kManyLabels, inputs);
    constexpr int64_t kLabelsForAnOutput = 50;
    very_few_labels = few_labels && training < kLabelsForAnOutput * outputs;
    homophilous = IsHomophilous(counts);
  }

  bool links;
  bool small;
  int64_t training;  // Labelled vertices, or edges.
  bool typed = false;
  bool featureless = false;  // Whether some vertex type is, and so learns embeddings.
  bool validates = false;
  bool few_labels = false;  // A deep or unregularised model would only learn them by heart.
  bool very_few_labels = false;
  bool homophilous = false;
  int64_t inputs = 0;      // The widest vertex type's features, once encoded.
  int64_t outputs = 0;     // Classes or values.
  double relations = 0;    // Predicted edge types, each with its stored reverse.
  int64_t candidates = 0;  // The most destinations that a predicted edge could have.
};

int LayersFor(const Problem& problem, const v1::ModelConfig& model) {
  if (problem.links) return problem.relations > 1 ? 1 : 2;
  if (problem.few_labels || problem.typed) return 2;
  if (!problem.small) return 3;
  return model.layer().residual() ? 8 : 2;
}

int HiddenFor(const Problem& problem, int layers) {
  constexpr int64_t kNarrow = 32;
  if (problem.small && layers > 4 && problem.inputs <= 2 * kNarrow &&
      problem.outputs <= kNarrow / 4)
    return kNarrow;
  return problem.small || problem.links || problem.few_labels ? 64 : 128;
}

double DropoutFor(const Problem& problem) {
  if (problem.links) return 0;
  if (!problem.few_labels) return 0.2;
  return problem.very_few_labels ? 0.7 : 0.5;
}

// A link model must tell vertices apart, which a few inputs may not. Beside richer ones, embeddings
// only learn the training edges by heart.
bool NeedsIdEmbeddings(const Problem& problem, const v1::JobConfig& config) {
  constexpr int64_t kFewInputs = 16;
  const v1::ParallelConfig& parallel = config.parallel();
  const bool one_replica =
      parallel.has_replicas() ? parallel.replicas() == 1 : parallel.mode() != "data";
  return problem.links && problem.small && problem.inputs > 0 && problem.inputs <= kFewInputs &&
         one_replica;
}

void ChooseModel(const Problem& problem, v1::JobConfig& config) {
  v1::ModelConfig& model = *config.mutable_model();
  const int hops = StatedHops(config.sampler());
  // Whoever sizes a model means GraphSAGE, unless they name another.
  const bool unsized = !model.has_layers() && !model.has_hidden() && hops == 0;
  if (!model.has_type() && !model.has_layer()) {
    if (unsized && !model.has_embed_ids() && NeedsIdEmbeddings(problem, config))
      model.set_embed_ids(true);
    if (problem.typed) {
      model.set_type("rgcn");
    } else if (unsized && !problem.links && !problem.few_labels) {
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
  if (!model.has_dropout()) model.set_dropout(DropoutFor(problem));
}

void ChooseLinkLoss(const Problem& problem, v1::LinkConfig& link) {
  constexpr int64_t kMostSoftmaxCandidates = 20'000;
  if (!link.has_decoder()) link.set_decoder(problem.relations > 1 ? "distmult" : "dot");
  if (link.has_negatives()) return;
  const bool softmax = problem.small && problem.candidates <= kMostSoftmaxCandidates;
  link.set_negatives(softmax ? kAllNegatives : 4);
}

int64_t BatchFor(const Problem& problem) {
  constexpr int64_t kUsual = 1024;
  if (!problem.small) return kUsual;
  if (!problem.links) return 8 * kUsual;
  // Each step computes most vertices whatever its batch, so an epoch should not have many.
  constexpr int64_t kStepsPerEpoch = 64;
  return std::clamp<int64_t>(std::bit_ceil<uint64_t>(problem.training / kStepsPerEpoch), kUsual,
                             4 * kUsual);
}

void ChooseOptimizer(const Problem& problem, v1::JobConfig& config) {
  v1::TrainConfig& train = *config.mutable_train();
  if (!train.has_batch_size()) train.set_batch_size(BatchFor(problem));
  if (train.has_lr()) return;
  train.set_lr(problem.small || problem.links || problem.few_labels ? 0.01 : 0.003);
  if (train.has_weight_decay()) return;
  if (problem.few_labels) train.set_weight_decay(5e-4);
  const bool embeds = problem.featureless || config.model().embed_ids();
  if (problem.links && embeds && problem.relations <= 1) train.set_weight_decay(1e-4);
}

// The floating-point operations of a step, with sampling counted as their equivalent in time.
double StepCost(const Problem& problem, const v1::JobConfig& job, const v1::Dataset& dataset) {
  constexpr double kOperationsPerSampledEdge = 3000;
  const JobShape shape(job, dataset);
  const StepWork work = ExpectedWork(shape, shape.batch, 0);
  double cost = work.operations + kOperationsPerSampledEdge * work.edges;
  if (job.link().negatives() == kAllNegatives) {
    // Each score takes a multiplication and an addition, once forward and twice backward.
    const double edges = std::min<double>(problem.training, job.train().batch_size());
    cost += 6.0 * job.model().hidden() * edges * problem.candidates;
  }
  return cost;
}

// `job` is `config` with every other key settled.
void ChooseLength(const Problem& problem, const v1::JobConfig& job, const v1::Dataset& dataset,
                  v1::JobConfig& config) {
  constexpr double kBudget = 3e12;  // Operations, which two cores do in under a minute.
  constexpr double kLeastSteps = 200;
  constexpr double kMostSteps = 1000;
  constexpr int64_t kStepsBetweenValidations = 5;
  constexpr int64_t kPatientSteps = 150;
  constexpr int64_t kLeastPatience = 3;

  const int64_t steps_per_epoch = StepsPerEpoch(job, dataset);
  const auto steps = static_cast<int64_t>(
      std::clamp(kBudget / StepCost(problem, job, dataset), kLeastSteps, kMostSteps));
  v1::TrainConfig& train = *config.mutable_train();
  train.set_epochs(std::max<int64_t>(problem.small ? 3 : 30, DivideUp(steps, steps_per_epoch)));
  if (!problem.validates || train.has_patience()) return;
  if (!config.eval().has_every())
    config.mutable_eval()->set_every(DivideUp(kStepsBetweenValidations, steps_per_epoch));
  train.set_patience(std::max(
      kLeastPatience, DivideUp(DivideUp(kPatientSteps, steps_per_epoch), config.eval().every())));
}

// Returns `config` with every other key settled too.
absl::StatusOr<v1::JobConfig> ChooseTraining(const Problem& problem, const v1::Dataset& dataset,
                                             v1::JobConfig& config) {
  ChooseModel(problem, config);
  if (problem.links) ChooseLinkLoss(problem, *config.mutable_link());
  ChooseOptimizer(problem, config);
  CLEAVE_ASSIGN_OR_RETURN(const v1::JobConfig job, CompleteJobConfig(config));
  if (!config.train().has_epochs()) ChooseLength(problem, job, dataset, config);
  return CompleteJobConfig(config);
}

// Empty where the task's usual one will do. Accuracy hides how a model does on a rare class, and
// F1 stays at zero until it predicts a rare label, which would end training early.
std::string MetricFor(const v1::JobConfig& job, const LabelCounts& counts, int64_t training) {
  const auto occurs = [](int64_t count) { return count > 0; };
  if (OutputKind(job) == v1::Classes::KIND_LABELS) {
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

// Appends "KEY VALUE" for each key under `chosen` that `stated` lacks.
void ListChosen(const google::protobuf::Message& stated, const google::protobuf::Message& chosen,
                std::vector<std::string>& keys) {
  const google::protobuf::Reflection& values = *chosen.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  values.ListFields(chosen, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (field->is_repeated() ? values.FieldSize(stated, field) > 0 : values.HasField(stated, field))
      continue;
    if (field->message_type() != nullptr) {
      ListChosen(values.GetMessage(stated, field), values.GetMessage(chosen, field), keys);
      continue;
    }
    std::vector<std::string> items(field->is_repeated() ? values.FieldSize(chosen, field) : 1);
    for (int i = 0; i < std::ssize(items); ++i) {
      google::protobuf::TextFormat::PrintFieldValueToString(
          chosen, field, field->is_repeated() ? i : -1, &items[i]);
      std::erase(items[i], '"');
    }
    keys.push_back(absl::StrCat(field->name(), " ", absl::StrJoin(items, "/")));
  }
}

void Explain(const v1::JobConfig& stated, const v1::JobConfig& chosen,
             std::vector<std::string>& choices) {
  const auto explain = [&](const char* section, const auto& before, const auto& after) {
    std::vector<std::string> keys;
    ListChosen(before, after, keys);
    if (!keys.empty())
      choices.push_back(absl::StrCat("chose for ", section, ": ", absl::StrJoin(keys, ", ")));
  };
  explain("model", stated.model(), chosen.model());
  explain("sampler", stated.sampler(), chosen.sampler());
  explain("link", stated.link(), chosen.link());
  explain("train", stated.train(), chosen.train());
  explain("eval", stated.eval(), chosen.eval());
}

// One type without times among those to predict would have them all split at random, and so let
// the model see the future.
void ChooseTimedTypes(const v1::Dataset& dataset, v1::JobConfig& config,
                      std::vector<std::string>& choices) {
  if (!config.link().edge_types().empty() || IsTemporal(config, dataset) ||
      config.link().has_temporal() || SplitRuleOf(config, dataset) == EdgeSplit::Rule::kStored) {
    return;
  }
  const std::vector<int> reverses = ReverseTypes(dataset);
  std::set<std::string> names;
  for (int type = 0; const v1::EdgeType& edges : dataset.edge_types()) {
    const bool added = reverses[type++] >= 0 && edges.name().starts_with("rev_");
    if (edges.timed() && !added) names.insert(edges.name());
  }
  if (names.empty()) return;
  config.mutable_link()->mutable_edge_types()->Assign(names.begin(), names.end());
  choices.push_back(
      absl::StrCat("chose to predict the edges that have times: ", absl::StrJoin(names, ", ")));
}

}  // namespace

void ChooseTask(const v1::Dataset& dataset, v1::JobConfig& config,
                std::vector<std::string>& choices) {
  if (PredictsLinks(config)) return ChooseTimedTypes(dataset, config, choices);
  const int target = TargetType(config, dataset);
  if (config.has_task() || config.eval().has_metric() || target < 0) return;
  const v1::VertexType& type = dataset.vertex_types(target);
  // Whole numbers are classes, unless hardly any two vertices share one.
  constexpr int kMostSureClasses = 10;
  const auto is_fraction = [](const std::string& name) {
    return std::fmod(*NumberNamed(name), 1) != 0;
  };
  const bool quantities =
      type.classes_size() > kMostSureClasses &&
      std::ranges::all_of(type.classes(),
                          [](const std::string& name) { return NumberNamed(name).has_value(); }) &&
      (type.classes_size() > type.labelled() / 2 ||
       std::ranges::any_of(type.classes(), is_fraction));
  if (type.value_names().empty() && !quantities) return;
  config.set_task(type.binary_values() ? "multilabel_classification" : "node_regression");
  choices.push_back(absl::StrCat("chose the task ", config.task(), ": the labels are ",
                                 type.binary_values() ? "rows of 0 and 1" : "quantities"));
}

absl::Status ChooseDefaults(const v1::Dataset& dataset, const LabelCounts& counts,
                            v1::JobConfig& config, std::vector<std::string>& choices) {
  const v1::JobConfig stated = config;
  Problem problem(config, dataset, counts);
  CLEAVE_ASSIGN_OR_RETURN(const v1::JobConfig job, ChooseTraining(problem, dataset, config));
  if (problem.small && MemoryBudget(job) > 0 && !CheckJobFits(job, dataset).ok()) {
    // A small graph's steps take in most of it. A large one's can be cut to fit a budget.
    problem.small = false;
    config = stated;
    CLEAVE_RETURN_IF_ERROR(ChooseTraining(problem, dataset, config).status());
  }
  if (const std::string metric = MetricFor(config, counts, problem.training);
      !config.eval().has_metric() && !metric.empty()) {
    config.mutable_eval()->set_metric(metric);
  }
  Explain(stated, config, choices);
  return absl::OkStatus();
}

}  // namespace cleave
