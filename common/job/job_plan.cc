#include "common/job/job_plan.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/columns/encoders.h"
#include "common/graph/edge_ages.h"
#include "common/graph/limits.h"
#include "common/job/dataset_view.h"
#include "common/job/edge_types.h"
#include "common/job/job_config.h"
#include "common/job/layout_names.h"
#include "common/job/outputs.h"
#include "common/job/time_window.h"

namespace cleave {
namespace {

// A batch's edges carry no messages, and in time its shared candidates see only earlier batches. So
// an epoch's only batch would see nothing, and such an epoch is cut into this many steps.
constexpr int64_t kStepsOfLoneBatch = 8;

GraphSize GraphSizeOf(const v1::Dataset& dataset) {
  GraphSize graph{.vertices = VertexCount(dataset),
                  .vertex_types = dataset.vertex_types_size(),
                  .edge_types = dataset.edge_types_size()};
  for (const v1::EdgeType& edges : dataset.edge_types()) graph.edges += edges.count();
  for (const v1::VertexType& type : dataset.vertex_types()) graph.table_targets += type.targets();
  return graph;
}

void PlaceFeatures(const v1::ModelConfig& model, const v1::Dataset& dataset, InputPlan& inputs) {
  std::vector<int64_t> widths = inputs.first_feature_columns = inputs.learned_widths;
  for (int type = 0; int64_t& width : widths) width += FeatureWidth(dataset, type++);
  inputs.width = std::ranges::max(widths);
  const bool has_matrix_by_type =
      LayerTypeOf(model)->needs().relational && !model.input_layer() && !model.has_before();
  if (has_matrix_by_type || std::ranges::min(widths) == inputs.width) return;
  inputs.width = std::ranges::max(inputs.learned_widths);
  for (int type = 0; int64_t& first : inputs.first_feature_columns) {
    first = inputs.width;
    inputs.width += FeatureWidth(dataset, type++);
  }
}

InputPlan CompileInputs(const v1::JobConfig& config, const v1::Dataset& dataset) {
  const v1::ModelConfig& model = config.model();
  InputPlan inputs;
  inputs.embeddings = {.width = model.has_embedding() ? model.embedding() : model.hidden(),
                       .seed = config.train().seed(),
                       .beside_features = model.embed_ids()};
  inputs.precision = FeaturePrecision(dataset, 0);
  for (int index = 0; index < dataset.vertex_types_size(); ++index) {
    const v1::VertexType& type = dataset.vertex_types(index);
    const bool learns = model.embed_ids() || FeatureWidth(dataset, index) == 0;
    inputs.learned_widths.push_back(learns ? inputs.embeddings.width : 0);
    if (learns || FeaturePrecision(dataset, index) == Precision::kFp32) {
      inputs.precision = Precision::kFp32;
    }
    if (!learns || type.count() == 0) continue;
    inputs.embeddings.types.push_back({absl::StrCat(EmbeddingOptions::kPrefix, type.name(),
                                                    type.name().empty() ? "" : ".", "weight"),
                                       index, static_cast<int32_t>(FirstVertex(dataset, index)),
                                       static_cast<int32_t>(type.count())});
  }
  PlaceFeatures(model, dataset, inputs);
  return inputs;
}

// Each Compile function that takes `job` reads only members that come before its own, and whether
// sampling is temporal.

EdgeInputPlan CompileEdgeInputs(const v1::ModelConfig& config, const JobPlan& job,
                                const v1::Dataset& dataset) {
  constexpr int64_t kMostClassesAsInputs = 64;
  EdgeInputPlan inputs;
  if (config.edge_features()) inputs.features = EncodedWidth(dataset.encoders().edge_features());
  if (!job.labels_edges() || !config.edge_labels()) return inputs;
  const int64_t outputs = CountOutputs(job.task, job.target(), dataset);
  if (outputs > kMostClassesAsInputs) return inputs;
  inputs.label_width = TraitsOf(job.task).targets == TaskTargets::kClass ? outputs : 2;
  inputs.label_places = dataset.edge_types(job.target()).undirected() ? 2 : 1;
  inputs.summary_width = 1 + outputs;
  return inputs;
}

PythonModule ModuleOf(const auto& config) {
  return config.has_args() ? PythonModule{config.module(), config.args()}
                           : PythonModule{config.module()};
}

std::optional<EndLayer> EndLayerOf(bool linear, const v1::ModuleConfig& config) {
  if (config.has_module()) return EndLayer{ModuleOf(config)};
  return linear ? std::optional(EndLayer()) : std::nullopt;
}

ModelOptions CompileModel(const v1::ModelConfig& config, const JobPlan& job,
                          const v1::Dataset& dataset) {
  ModelOptions model{
      .type = LayerTypeOf(config),
      .layers = config.layers(),
      .hidden = config.hidden(),
      .classes = job.links ? config.hidden() : CountOutputs(job.task, job.target_type, dataset),
      .heads = config.has_heads() ? config.heads() : 1,
      .dropout = config.dropout(),
      .seed = job.seed,
      .bases = config.bases(),
      .edge_weights = config.edge_weights(),
      .learns_inputs = std::ranges::max(job.inputs.learned_widths) > 0,
      .scores_relations = job.links && job.links->decoder == LinkDecoder::kDistMult,
      .recipe = RecipeOf(config.layer()),
      .input_layer = EndLayerOf(config.input_layer(), config.before()),
      .output_layer = EndLayerOf(config.output_layer(), config.after()),
      .edge_width = job.edge_inputs.width()};
  model.temporal = job.sampling.temporal;
  if (config.edge_ages()) {
    model.time_span = std::max(dataset.encoders().time_span(), int64_t{1});
    model.edge_width += edge_ages::kWidth;
  }
  if (config.has_module()) model.module = ModuleOf(config);
  if (job.labels_edges()) {
    model.edge_decoder = {job.edge_inputs.features + job.edge_inputs.summaries_width(),
                          CountOutputs(job.task, job.target(), dataset)};
  }
  for (int type = 0; type < dataset.vertex_types_size(); ++type) {
    model.input_widths.push_back(job.inputs.learned_widths[type] + FeatureWidth(dataset, type));
  }
  model.features = job.inputs.width;
  for (const v1::EdgeType& edges : dataset.edge_types()) model.source_types.push_back(edges.from());
  for (const v1::NumberScale& scale : dataset.encoders().targets()) {
    model.output_scales.push_back(
        scale.deviation() == 0 ? OutputScale() : OutputScale{scale.mean(), scale.deviation()});
  }
  return model;
}

int64_t ResultEmbeddingWidth(const v1::InferConfig& infer, const JobPlan& job) {
  if (job.predicts_links()) return job.model.hidden;
  if (job.labels_edges() || infer.embeddings() != "hidden") return 0;
  return job.model.layers > 1 ? job.model.hidden : job.model.classes;
}

// The most edges that a vertex of any type samples, given a fanout for each edge type.
int64_t TotalFanout(const std::vector<int32_t>& fanouts, const v1::Dataset& dataset) {
  std::vector<int64_t> totals(dataset.vertex_types_size());
  for (int type = 0; const int32_t fanout : fanouts) {
    if (fanout == kAllNeighbors) return kAllNeighbors;
    totals[dataset.edge_types(type++).to()] += fanout;
  }
  return std::ranges::max(totals);
}

SamplingPlan CompileSampling(const v1::SamplerConfig& config, const JobPlan& job,
                             const v1::Dataset& dataset) {
  const SamplerNeeds needs = job.model.Needs();
  const bool selective = job.sampling.temporal || job.trains_links() || needs.relational ||
                         needs.edge_weights || !config.by_type().empty();
  SamplingPlan sampling = job.sampling;
  sampling.sampler = SamplerOf(config);
  sampling.latest = config.type() == kLatestSampler;
  sampling.window = ParseTimeWindow(config.window()).value_or(0);
  sampling.fanouts.assign(config.fanouts().begin(), config.fanouts().end());
  sampling.total_fanouts.assign(config.fanouts().begin(), config.fanouts().end());
  for (int hop = 0; selective && hop < job.model.layers; ++hop) {
    sampling.fanouts_by_type.push_back(FanoutsAt(config, dataset, hop));
    sampling.total_fanouts[hop] = TotalFanout(sampling.fanouts_by_type.back(), dataset);
  }
  sampling.edge_columns =
      EdgeColumnSet()
          .With<edge_column::Weight>(needs.edge_weights || ReadsWeights(sampling.sampler))
          .With<edge_column::Type>(selective && job.graph.edge_types > 1)
          .With<edge_column::Time>(sampling.temporal)
          .With<edge_column::Place>(needs.edge_ids);
  return sampling;
}

int64_t CountTrainingTargets(const JobPlan& job, const v1::Dataset& dataset) {
  if (job.links) return job.trains() ? job.links->training_edges : 0;
  return dataset.vertex_types(job.target_type).splits().train();
}

TrainingPlan CompileTraining(const v1::TrainConfig& config, const JobPlan& job,
                             const v1::Dataset& dataset) {
  TrainingPlan training{
      .targets = CountTrainingTargets(job, dataset),
      .batch_size = config.batch_size(),
      .optimizer = {.type = config.has_optimizer() ? OptimizerNamed(config.optimizer())
                                                   : OptimizerType(),
                    .hyperparameters = {config.lr(), config.weight_decay()},
                    .clip_norm = config.clip_norm()},
      .class_weights = {config.class_weights().begin(), config.class_weights().end()},
      .balances_classes = config.balanced(),
      .absolute_loss = config.loss() == "absolute",
      .steps_per_checkpoint = config.checkpoint_every(),
      .seconds_per_checkpoint = config.checkpoint_seconds()};
  const int64_t targets = std::max(training.targets, int64_t{1});
  training.steps_per_epoch = (targets - 1) / training.batch_size + 1;
  if (training.steps_per_epoch == 1 && job.trains_links() &&
      (job.links->temporal || job.edge_inputs.label_width > 0)) {
    training.steps_per_epoch = std::min(targets, kStepsOfLoneBatch);
  }
  training.steps = config.epochs() * training.steps_per_epoch;
  if (config.has_max_steps()) training.steps = std::min(training.steps, config.max_steps());
  const auto& decays = RateSchedule::kNames;
  const auto decay =
      config.has_schedule() ? std::ranges::find(decays, config.schedule()) : decays.begin();
  training.optimizer.schedule = {static_cast<RateSchedule::Decay>(decay - decays.begin()),
                                 config.warmup_steps(), training.steps};
  return training;
}

EvaluationPlan CompileEvaluation(const v1::JobConfig& config) {
  const v1::TrainConfig& train = config.train();
  return {.epochs_per_validation = config.eval().every(),
          .metric = config.eval().metric(),
          .patience = train.has_patience() ? std::optional(train.patience()) : std::nullopt};
}

ParallelPlan CompileParallel(const v1::JobConfig& config) {
  const v1::ParallelConfig& parallel = config.parallel();
  return {.workers = parallel.workers(),
          .parts = PartCount(config),
          .balances_edges = parallel.balance() == "edges",
          .reorders = parallel.order() != kNativeOrder,
          .random_partition = parallel.partitioner() == "hash",
          .repartition_epochs = parallel.repartition(),
          .exchanges_bf16 = parallel.exchange_precision() == "bf16"};
}

}  // namespace

bool IsTemporal(const v1::JobConfig& config, const v1::Dataset& dataset) {
  if (PredictsLinks(config) && IsInference(config)) {
    // Embeddings are as of the present, when every edge is seen. If the model takes them all and
    // ignores their ages, it can go a layer at a time. LightGCN is another layer in time.
    return config.model().edge_ages() || config.sampler().type() == kLatestSampler ||
           config.sampler().has_window() ||
           (config.model().type() == kLightGcnLayer && CompileLinks(config, dataset).temporal);
  }
  if (PredictsLinks(config) || PredictsEdgeLabels(config)) {
    return CompileLinks(config, dataset).temporal;
  }
  const int target = TargetType(config, dataset);
  return config.sampler().temporal() || (target >= 0 && dataset.vertex_types(target).targets() > 0);
}

JobPlan CompileJob(const v1::JobConfig& config, const v1::Dataset& dataset) {
  JobPlan job;
  job.purpose = PurposeOf(config);
  job.task = TaskOf(config);
  job.target_type = TargetType(config, dataset);
  if (PredictsLinks(config) || PredictsEdgeLabels(config))
    job.links = CompileLinks(config, dataset);
  job.has_target_table = !job.links && dataset.vertex_types(job.target_type).targets() > 0;
  job.sampling.temporal = IsTemporal(config, dataset);
  job.seed = config.train().seed();
  job.graph = GraphSizeOf(dataset);
  job.inputs = CompileInputs(config, dataset);
  job.edge_inputs = CompileEdgeInputs(config.model(), job, dataset);
  job.model = CompileModel(config.model(), job, dataset);
  job.embedding_width = ResultEmbeddingWidth(config.infer(), job);
  job.sampling = CompileSampling(config.sampler(), job, dataset);
  job.training = CompileTraining(config.train(), job, dataset);
  job.evaluation = CompileEvaluation(config);
  job.parallel = CompileParallel(config);
  job.memory_budget = MemoryBudget(config);
  return job;
}

}  // namespace cleave
