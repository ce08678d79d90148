#include "common/job/validation/dataset_fit.h"

#include <algorithm>

#include "common/graph/limits.h"
#include "common/graph/metric_names.h"
#include "common/job/dataset_view.h"
#include "common/job/edge_types.h"
#include "common/job/job_config.h"
#include "common/job/layout_names.h"
#include "common/job/link_plan.h"
#include "common/job/outputs.h"
#include "common/job/planning/memory_plan.h"
#include "common/job/validation/checks.h"
#include "common/samplers/samplers.h"

namespace cleave {
namespace {

absl::Status NoTrainingVertices(bool any_labelled) {
  return BadInput("dataset has no training vertices: ",
                  any_labelled ? "no row has both a value in column 'label' and 'train' in column "
                                 "'split'"
                               : "none has a value in column 'label'; if that column has another "
                                 "name, give it in dataset.yaml as columns: {label: NAME}");
}

absl::Status CheckLabels(const v1::JobConfig& config, const v1::VertexType& type) {
  if (type.labelled() == 0 && !type.name().empty() && config.has_target()) {
    return BadInput("target is '", config.target(), "', but no vertex of that type has a label");
  }
  if (type.splits().train() == 0) return NoTrainingVertices(type.labelled() > 0);
  return TraitsOf(TaskOf(config)).check_labels(type);
}

absl::Status CheckTargetType(const v1::JobConfig& config, const v1::Dataset& dataset) {
  const int target = TargetType(config, dataset);
  if (target >= 0) {
    return IsInference(config) ? absl::OkStatus()
                               : CheckLabels(config, dataset.vertex_types(target));
  }
  if (config.has_target()) {
    return BadInput("target is '", config.target(), "', but the dataset's vertex types are ",
                    ListVertexTypes(dataset));
  }
  if (!IsInference(config)) CLEAVE_RETURN_IF_ERROR(CheckTrainable(dataset));
  return BadInput("the job needs a target, one of the vertex types ", ListVertexTypes(dataset));
}

absl::Status CheckTargetEdges(const v1::JobConfig& config, const v1::Dataset& dataset) {
  const auto present = EdgeTypeNames(dataset);
  for (const std::string& name : config.link().edge_types()) {
    if (present.contains(name)) continue;
    return BadInput("link.edge_types has '", name, "', but the dataset's are ",
                    ListEdgeTypes(dataset));
  }
  const LinkPlan links = CompileLinks(config, dataset);
  if (links.training_edges == 0) return BadInput("dataset has no edges to train on");
  if (!links.temporal || links.all_timed) return absl::OkStatus();
  return BadInput("link.temporal is true, but the edges to predict have no column 'time'");
}

bool HasLabels(const v1::EdgeType& edges) { return edges.rows().labelled() > 0; }

absl::Status CheckTargetEdgeType(const v1::JobConfig& config, const v1::Dataset& dataset) {
  if (!IsInference(config) && std::ranges::none_of(dataset.edge_types(), HasLabels)) {
    return BadInput(
        "no edge has a value in column 'label'; if that column has another name, give it in "
        "dataset.yaml as columns: {label: NAME}");
  }
  const int target = TargetEdgeType(config, dataset);
  if (target < 0) {
    return BadInput(config.has_target() ? "target is '" + config.target() + "'; it must name"
                                        : "the job needs a target,",
                    " exactly one of the edge types ", ListEdgeTypes(dataset));
  }
  if (IsInference(config)) return absl::OkStatus();
  if (CompileLinks(config, dataset).training_edges == 0) {
    return BadInput("no edge of the type to predict has both a label and a place in training");
  }
  return TraitsOf(TaskOf(config)).check_labels(dataset.edge_types(target).rows());
}

absl::Status CheckModelInputs(const ModelOptions& model) {
  const bool lacks_relations = model.Needs().relational && model.source_types.empty();
  return lacks_relations ? BadInput("dataset has no edges") : absl::OkStatus();
}

// `user` is the setting that needs edge weights, as the message begins.
absl::Status CheckEdgeWeights(std::string_view user, const v1::Dataset& dataset,
                              bool may_be_negative) {
  if (std::ranges::none_of(dataset.edge_types(), &v1::EdgeType::weighted)) {
    return BadInput(user, ", but the edges have no column 'weight'");
  }
  for (const v1::EdgeType& edges : dataset.edge_types()) {
    if (may_be_negative || edges.negative_weights() == 0) continue;
    return BadInput(user, ", but ", edges.negative_weights(), " edges have a negative weight");
  }
  return absl::OkStatus();
}

absl::Status CheckSampler(const v1::SamplerConfig& sampler, const v1::Dataset& dataset) {
  const auto present = EdgeTypeNames(dataset);
  for (const v1::TypeFanouts& own : sampler.by_type()) {
    if (present.contains(own.type())) continue;
    return BadInput("sampler.by_type has '", own.type(), "', but the dataset's edge types are ",
                    ListEdgeTypes(dataset));
  }
  if (!ReadsWeights(SamplerOf(sampler))) return absl::OkStatus();
  return CheckEdgeWeights("sampler.type is '" + sampler.type() + "'", dataset,
                          /*may_be_negative=*/false);
}

absl::Status CheckTrainingOnLabels(const JobPlan& job, const v1::Dataset& dataset) {
  if (job.evaluation.patience && !HasValidationLabels(job, dataset)) {
    return BadInput("train.patience needs validation, but no ", job.links ? "edge" : "vertex",
                    " has 'val' in column 'split'");
  }
  const int64_t classes = job.model.TaskOutputs();
  const int64_t weights = std::ssize(job.training.class_weights);
  if (weights > 0 && weights != classes) {
    return BadInput("train.class_weights has ", weights, " entries, but the dataset has ", classes,
                    " classes");
  }
  if (TraitsOf(job.task).outputs == OutputKind::kClassLogits && classes != 2 &&
      metric::IsOfRanking(job.evaluation.metric)) {
    return BadInput("eval.metric ", job.evaluation.metric,
                    " is for two classes, and the dataset has ", classes);
  }
  return absl::OkStatus();
}

// A job that is not temporal must have no key of one.
absl::Status CheckTimeless(const v1::JobConfig& config) {
  const char* key = config.model().edge_ages()                  ? "model.edge_ages"
                    : config.sampler().type() == kLatestSampler ? "sampler.type latest"
                    : config.sampler().has_window()             ? "sampler.window"
                                                                : nullptr;
  if (key == nullptr) return absl::OkStatus();
  return BadInput(key, " is for a temporal job, and this is none: ",
                  PredictsLinks(config) ? "link.temporal" : "sampler.temporal",
                  " is false, or the targets have no column 'time'");
}

absl::Status CheckTemporal(const v1::JobConfig& config, const JobPlan& job,
                           const v1::Dataset& dataset) {
  const char* key = job.predicts_links() ? "link.temporal" : "sampler.temporal";
  if (job.has_target_table && config.sampler().has_temporal() && !config.sampler().temporal()) {
    return BadInput("sampler.temporal is false, but the dataset's targets each have a time");
  }
  if (job.labels_edges() && !job.links->all_timed) {
    return BadInput(key, " is true, but the edges to predict have no column 'time'");
  }
  if (!job.has_target_table &&
      std::ranges::none_of(dataset.vertex_types(), &v1::VertexType::timed) &&
      std::ranges::none_of(dataset.edge_types(), &v1::EdgeType::timed)) {
    return BadInput(job.trains() ? "the job" : "the model",
                    " is temporal, but no vertex or edge of the dataset has a column 'time'");
  }
  if (job.model.Needs().degree_normalized) {
    return BadInput(
        "the targets have times, and GCN's degrees count later edges, which leaks the "
        "future; choose another model.type, or set ",
        key, ": false");
  }
  if (config.infer().strategy() == "halo") {
    return BadInput("infer.strategy is 'halo', but a temporal model goes by its targets' times");
  }
  if (config.parallel().repartition() == 0) return absl::OkStatus();
  return BadInput("embedpart and parallel.repartition are not for a temporal job");
}

absl::Status CheckLightGcn(const v1::JobConfig& config, const JobPlan& job) {
  const v1::ModelConfig& model = config.model();
  if (model.has_layer() || model.dropout() > 0 || job.model.edge_width > 0) {
    return BadInput(
        "lightgcn has no weights or activations, so it takes no model.layer, dropout, "
        "edge features, labels or ages");
  }
  if (job.model.InWidth(0) != job.model.hidden) {
    return BadInput(
        "lightgcn keeps its inputs' width, which is not model.hidden; set "
        "model.input_layer: true");
  }
  if (job.model.OutWidth(job.model.layers - 1) == job.model.hidden) return absl::OkStatus();
  return BadInput("lightgcn gives embeddings; for a vertex task, set model.output_layer: true");
}

absl::Status CheckEmbedPart(const v1::JobConfig& config, const v1::Dataset& dataset) {
  if (TaskOf(config) != TaskKind::kClassification || dataset.vertex_types_size() > 1) {
    return BadInput(
        "embedpart and parallel.repartition are for node_classification on one vertex type");
  }
  return TargetType(config, dataset) < 0 ? CheckTargetType(config, dataset) : absl::OkStatus();
}

}  // namespace

absl::Status CheckTrainable(const v1::Dataset& dataset) {
  const auto& types = dataset.vertex_types();
  if (std::ranges::any_of(types, [](const auto& type) { return type.splits().train() > 0; })) {
    return absl::OkStatus();
  }
  return NoTrainingVertices(std::ranges::any_of(types, &v1::VertexType::labelled));
}

bool HasValidationLabels(const JobPlan& job, const v1::Dataset& dataset) {
  return (job.links && job.links->split_rule != EdgeSplit::Rule::kStored) ||
         LabelsOf(job.task, job.target(), dataset).splits().val() > 0;
}

absl::Status CheckTargets(const v1::JobConfig& config, const v1::Dataset& dataset) {
  if (VertexCount(dataset) == 0) return BadInput("dataset has no vertices");
  if (VertexCount(dataset) > kMaxVertices) {
    return BadInput("dataset has ", VertexCount(dataset), " vertices; the models take at most ",
                    kMaxVertices);
  }
  if (PredictsEdgeLabels(config)) return CheckTargetEdgeType(config, dataset);
  if (!PredictsLinks(config) && !config.has_target() && !IsInference(config) &&
      std::ranges::none_of(dataset.vertex_types(), &v1::VertexType::labelled) &&
      std::ranges::count_if(dataset.edge_types(), HasLabels) > 1) {
    return BadInput("only edges have labels, and of several types; name one as the job's target: ",
                    ListEdgeTypes(dataset));
  }
  if (!PredictsLinks(config)) return CheckTargetType(config, dataset);
  return IsInference(config) ? absl::OkStatus() : CheckTargetEdges(config, dataset);
}

absl::Status CheckTrainingClasses(const JobPlan& job, const v1::Dataset& dataset,
                                  std::span<const int64_t> counts) {
  const auto occurs = [](int64_t count) { return count > 0; };
  if (TraitsOf(job.task).outputs != OutputKind::kClassLogits ||
      std::ranges::count_if(counts, occurs) != 1) {
    return absl::OkStatus();
  }
  const auto only = static_cast<int>(std::ranges::find_if(counts, occurs) - counts.begin());
  return BadInput("every training ", job.links ? "edge" : "vertex", " has the label '",
                  OutputsOf(job.task, job.target(), dataset).names(only),
                  "', and nothing can be learned from one class; label some ",
                  job.links ? "edges" : "vertices", " of another");
}

absl::StatusOr<JobPlan> CheckAndCompile(const v1::JobConfig& config, const v1::Dataset& dataset) {
  CLEAVE_RETURN_IF_ERROR(CheckTargets(config, dataset));
  JobPlan job = CompileJob(config, dataset);
  CLEAVE_RETURN_IF_ERROR(CheckModelInputs(job.model));
  return job;
}

absl::Status CheckJobFits(const v1::JobConfig& config, const v1::Dataset& dataset) {
  CLEAVE_ASSIGN_OR_RETURN(const JobPlan job, CheckAndCompile(config, dataset));
  const v1::ParallelConfig& parallel = config.parallel();
  CLEAVE_RETURN_IF_ERROR(job.sampling.temporal ? CheckTemporal(config, job, dataset)
                                               : CheckTimeless(config));
  if (config.model().type() == kLightGcnLayer) CLEAVE_RETURN_IF_ERROR(CheckLightGcn(config, job));
  if (job.infers() && parallel.mode() != "split") {
    return BadInput("inference has infer.strategy in place of parallel.mode and parallel.replicas");
  }
  if (job.model.learns_inputs && job.parallel.replicas() > 1) {
    return BadInput(config.model().embed_ids() ? "model.embed_ids gives vertices"
                                               : "vertices without features get",
                    " learned embeddings, which need parallel.mode split");
  }
  if (job.trains() && job.model.HasBatchNorm() && job.parallel.replicas() > 1) {
    return BadInput(
        "batch norm needs parallel.mode split, since replicas would count a vertex that they share "
        "twice; or use layer norm");
  }
  if (config.model().edge_features() && !dataset.has_edge_features()) {
    return BadInput("model.edge_features is true, but the edges have no feature columns");
  }
  if (job.trains() && !job.predicts_links()) {
    CLEAVE_RETURN_IF_ERROR(CheckTrainingOnLabels(job, dataset));
  }
  if (parallel.repartition() > 0) CLEAVE_RETURN_IF_ERROR(CheckEmbedPart(config, dataset));
  CLEAVE_RETURN_IF_ERROR(CheckSampler(config.sampler(), dataset));
  if (const SamplerNeeds needs = job.model.Needs(); needs.edge_weights) {
    CLEAVE_RETURN_IF_ERROR(
        CheckEdgeWeights("model.edge_weights is true", dataset, !needs.degree_normalized));
  }
  if (job.memory_budget == 0) return absl::OkStatus();
  // Whether workers host their samplers is known only when an attempt starts.
  return PlanMemory(job, {job.memory_budget, /*shared=*/false}).status();
}

absl::Status CheckLayoutRequest(const v1::MakeLayoutRequest& request, const v1::Dataset& dataset) {
  constexpr int64_t kMaxTrafficSteps = 1000;
  const v1::JobConfig& config = request.config();
  const v1::ParallelConfig& parallel = config.parallel();
  CLEAVE_RETURN_IF_ERROR(
      CheckRange("the dataset's count of vertices", VertexCount(dataset), 1, kMaxVertices));
  CLEAVE_RETURN_IF_ERROR(CheckRange("traffic_steps", request.traffic_steps(), 0, kMaxTrafficSteps));
  // A layout that is only known by its name can be updated, but not computed.
  if (dataset.appends() == 0) {
    CLEAVE_RETURN_IF_ERROR(
        CheckChoice("parallel.partitioner", parallel.partitioner(), Partitioners()));
    CLEAVE_RETURN_IF_ERROR(CheckChoice("parallel.order", parallel.order(), Orders()));
  }
  if (!v1::LayoutExport_IsValid(request.rows())) return BadInput("rows is ", request.rows());
  if (request.rows() == v1::LAYOUT_EXPORT_EDGE_PARTS) {
    CLEAVE_RETURN_IF_ERROR(
        CheckChoice("the partitioner of edges", parallel.partitioner(), EdgePartitioners()));
    if (dataset.vertex_types_size() > 1) return BadInput("edges' parts are for one vertex type");
  }
  if (NeedsEmbeddings(config)) {
    CLEAVE_RETURN_IF_ERROR(CheckEmbedPart(config, dataset));
    if (request.embeddings().job_id().empty()) {
      return BadInput("embedpart needs the embeddings of a job");
    }
  }
  return CheckSampler(config.sampler(), dataset);
}

}  // namespace cleave
