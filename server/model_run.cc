#include "server/model_run.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "common/columns/encoders.h"
#include "common/job/job_config.h"
#include "common/job/job_plan.h"
#include "common/job/model_files/safetensors.h"
#include "common/job/model_files/weights.h"
#include "common/job/outputs.h"
#include "common/job/planning/defaults.h"
#include "common/job/recommendations.h"
#include "common/job/validation/complete_config.h"
#include "common/job/validation/dataset_fit.h"
#include "common/status.h"

namespace cleave {
namespace {

// The dataset's names serve if the model has none and they are as many.
v1::Classes OutputsOfModel(const v1::Classes& given, int64_t logits, v1::Classes outputs) {
  if (KindOf(outputs) == OutputKind::kEmbeddings) return outputs;
  if (given.names().empty() && (logits == 0 || logits == outputs.names_size())) return outputs;
  *outputs.mutable_names() = given.names();
  outputs.set_text(given.text());
  for (int64_t index = 0; given.names().empty() && index < logits; ++index) {
    outputs.add_names(absl::StrCat(index));
  }
  return outputs;
}

absl::Status CheckClasses(const v1::Classes& classes) {
  for (const std::string& name : classes.names()) {
    if (int64_t value = 0; classes.text() || absl::SimpleAtoi(name, &value)) continue;
    return BadInput("the class '", name, "' is not an integer, and the classes are not text");
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::SurveyDatasetResponse> SurveyFor(const v1::JobConfig& config, const JobPlan& job,
                                                    const v1::Dataset& dataset,
                                                    const Survey& survey) {
  v1::SurveyDatasetRequest request;
  *request.mutable_dataset() = dataset.ref();
  request.mutable_outputs()->set_kind(OutputKindOf(job.task));
  request.mutable_outputs()->set_vertex_type(job.target_type);
  if (job.labels_edges()) request.mutable_outputs()->set_edge_type(job.target());
  if (job.links) *request.mutable_config() = config;
  if (dataset.encoders().has_trained_before()) {
    request.set_trained_before(dataset.encoders().trained_before());
  }
  CLEAVE_ASSIGN_OR_RETURN(v1::SurveyDatasetResponse found, survey(request));
  CLEAVE_RETURN_IF_ERROR(CheckTrainingClasses(job, dataset, found.train_counts()));
  return found;
}

std::string WarnOfRevealing(const std::string& column) {
  return absl::StrCat("The column '", column,
                      "' by itself all but gives the label away. If it is not known yet when a "
                      "prediction is needed, "
                      "the scores are too good: leave it out with 'ignore' in dataset.yaml.");
}

// A model's encoders record how its split was made. This warns if the job holds out other rows than
// its initial weights did, and then records the job's own split.
void CheckSplitOfWeights(const JobPlan& job, v1::Dataset& dataset,
                         std::vector<std::string>& warnings) {
  v1::Encoders& encoders = *dataset.mutable_encoders();
  bool moved = encoders.as_stored();
  if (job.links) {
    const EdgeSplit::Rule rule = job.links->split_rule;
    const bool given = rule == EdgeSplit::Rule::kStored;
    const char* name = given ? "given" : rule == EdgeSplit::Rule::kByTime ? "time" : "random";
    moved = encoders.edge_split().empty() ? moved && !given : encoders.edge_split() != name;
    encoders.set_edge_split(name);
  } else {
    const v1::VertexType& type = dataset.vertex_types(job.target_type);
    moved = (moved || encoders.split_by_place()) && (type.split_by_ids() || type.split_by_time());
    if (type.split_generated() && !type.split_by_ids() && !type.split_by_time()) {
      encoders.set_split_by_place(true);
    }
  }
  if (!moved) return;
  warnings.emplace_back(
      "The weights to start from may have had another split. If they were trained on what is now "
      "held out, the scores are too good: give the files a split of your own.");
}

// Settles the job's open keys, and gives the dataset fitted encoders unless it has a model's.
absl::Status PlanTraining(ModelRun& run, v1::Dataset& dataset, const Survey& survey) {
  const ChosenJob stated = ChooseTask(run.config, dataset);
  CLEAVE_ASSIGN_OR_RETURN(const v1::JobConfig complete, CompleteJobConfig(stated.config));
  CLEAVE_RETURN_IF_ERROR(CheckTargets(complete, dataset));
  const JobPlan plain = CompileJob(complete, dataset);
  CLEAVE_ASSIGN_OR_RETURN(const auto found, SurveyFor(complete, plain, dataset, survey));
  if (!dataset.has_encoders()) *dataset.mutable_encoders() = found.encoders();
  std::ranges::transform(found.revealing_columns(), std::back_inserter(run.warnings),
                         WarnOfRevealing);
  CheckSplitOfWeights(plain, dataset, run.warnings);
  const LabelCounts counts{found.train_counts(), found.val_counts(), found.labelled_edges(),
                           found.same_class_edges()};
  CLEAVE_ASSIGN_OR_RETURN(const ChosenJob chosen,
                          ChooseDefaults(stated.config, plain, dataset, counts));
  run.config = chosen.config;
  if (run.config.model().edge_features() && dataset.has_edge_features() &&
      EncodedWidth(dataset.encoders().edge_features()) == 0) {
    return BadInput("model.edge_features is true, but ", run.model.weights.empty()
                                                             ? "no column of the edges can be used"
                                                             : "the model to start from has none");
  }
  dataset = WithoutUnusedInputs(run.config, std::move(dataset));
  run.choices = stated.choices;
  run.choices.insert(run.choices.end(), chosen.choices.begin(), chosen.choices.end());
  return absl::OkStatus();
}

// Whether training may start from a model with these outputs, where the job has `needed`.
absl::Status CheckSameOutputs(const v1::Classes& trained, const v1::Classes& needed,
                              TaskKind task) {
  if (trained.ByteSizeLong() > 0 && trained.kind() != needed.kind()) {
    return BadInput("the model to start from was trained for another task than ",
                    TraitsOf(task).name);
  }
  if (!trained.names().empty() && !std::ranges::equal(trained.names(), needed.names())) {
    return BadInput("the model to start from was trained for other classes than the dataset has");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ModelRun> ModelRun::Of(v1::JobConfig config, TrainedModel model) {
  if (IsInference(config) && model.weights.empty()) {
    return BadInput("a job with 'infer' needs a trained model; run it with 'cleave infer'");
  }
  if (!model.weights.empty() && !config.has_model()) {
    CLEAVE_ASSIGN_OR_RETURN(const DecodedModel decoded, DecodeSafetensors(model.weights));
    CLEAVE_ASSIGN_OR_RETURN(*config.mutable_model(), RecognizeModel(decoded.tensors));
  }
  CLEAVE_RETURN_IF_ERROR(CheckClasses(model.classes));
  CLEAVE_ASSIGN_OR_RETURN(const v1::JobConfig complete, CompleteJobConfig(config));
  if (IsInference(config)) config = complete;
  if (config.dataset().name().empty()) return BadInput("dataset is required");
  if (config.has_split()) config.mutable_dataset()->set_split(config.split());
  return ModelRun{std::move(config), std::move(model)};
}

absl::StatusOr<v1::Dataset> ModelRun::FitTo(v1::Dataset dataset, const Survey& survey) {
  *config.mutable_dataset() = dataset.ref();
  DecodedModel decoded;
  if (!model.weights.empty()) {
    CLEAVE_ASSIGN_OR_RETURN(decoded, DecodeSafetensors(model.weights));
    CLEAVE_ASSIGN_OR_RETURN(const auto saved, decoded.encoders);
    CLEAVE_ASSIGN_OR_RETURN(*dataset.mutable_encoders(),
                            saved ? MatchEncoders(*saved, dataset) : EncodersAsStored(dataset));
  }
  if (!IsInference(config)) CLEAVE_RETURN_IF_ERROR(PlanTraining(*this, dataset, survey));
  if (!model.weights.empty()) {
    CLEAVE_ASSIGN_OR_RETURN(JobPlan job, CheckAndCompile(config, dataset));
    const v1::Classes outputs = OutputsOf(job.task, job.target(), dataset);
    if (job.infers()) {
      model.classes =
          OutputsOfModel(model.classes, CountLogits(decoded.tensors, job.model), outputs);
      *dataset.mutable_outputs() = model.classes;
      job = CompileJob(config, dataset);  // The model may have other outputs than the dataset.
      if (job.edge_inputs.label_width > 0 &&
          LabelsOf(job.task, job.target(), dataset).labelled() == 0) {
        warnings.emplace_back(
            "The model reads the labels of known edges, and this dataset has none, so it will do "
            "worse. Add the labelled edges to it, or train with model.edge_labels: false.");
      }
    } else {
      CLEAVE_RETURN_IF_ERROR(CheckSameOutputs(model.classes, outputs, job.task));
    }
    CLEAVE_RETURN_IF_ERROR(CheckModelFits(model.weights, decoded, job, dataset));
  }
  CLEAVE_RETURN_IF_ERROR(CheckJobFits(config, dataset));
  if (Recommends(config)) {
    CLEAVE_ASSIGN_OR_RETURN(model.classes, RecommendationOutputs(config, dataset));
  }
  return dataset;
}

}  // namespace cleave
