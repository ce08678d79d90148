#include "server/model_run.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "common/columns/encoders.h"
#include "common/job/job_config.h"
#include "common/job/job_defaults.h"
#include "common/job/job_fit.h"
#include "common/job/link_config.h"
#include "common/job/model_file.h"
#include "common/job/task_config.h"
#include "common/status.h"

namespace cleave {
namespace {

// The dataset's names serve if the model has none and they are as many.
v1::Classes OutputsOfModel(const v1::Classes& given, int64_t logits, v1::Classes outputs) {
  if (outputs.kind() == v1::Classes::KIND_EMBEDDINGS) return outputs;
  if (given.names().empty() && logits == outputs.names_size()) return outputs;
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

absl::StatusOr<v1::SurveyDatasetResponse> SurveyFor(const v1::JobConfig& job,
                                                    const v1::Dataset& dataset,
                                                    const Survey& survey) {
  v1::SurveyDatasetRequest request;
  *request.mutable_dataset() = dataset.ref();
  request.mutable_outputs()->set_kind(OutputKind(job));
  request.mutable_outputs()->set_vertex_type(TargetType(job, dataset));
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

// Weights say how their split was made, so that a job that holds out other rows can warn of it.
void CheckSplitOfWeights(const v1::JobConfig& job, v1::Dataset& dataset,
                         std::vector<std::string>& warnings) {
  v1::Encoders& encoders = *dataset.mutable_encoders();
  bool moved = encoders.as_stored();
  if (PredictsLinks(job)) {
    const EdgeSplit::Rule rule = SplitRuleOf(job, dataset);
    const bool given = rule == EdgeSplit::Rule::kStored;
    const char* name = given ? "given" : rule == EdgeSplit::Rule::kByTime ? "time" : "random";
    moved = encoders.edge_split().empty() ? moved && !given : encoders.edge_split() != name;
    encoders.set_edge_split(name);
  } else {
    const v1::VertexType& type = dataset.vertex_types(TargetType(job, dataset));
    moved = (moved || encoders.split_by_place()) && type.split_by_ids();
    if (type.split_generated() && !type.split_by_ids()) encoders.set_split_by_place(true);
  }
  if (!moved) return;
  warnings.emplace_back(
      "The weights to start from may have had another split. If they were trained on what is now "
      "held out, the scores are too good: give the files a split of your own.");
}

// Settles the job's open keys, and gives the dataset fitted encoders unless it has a model's.
absl::Status PlanTraining(ModelRun& run, v1::Dataset& dataset, const Survey& survey) {
  ChooseTask(dataset, run.config, run.choices);
  CLEAVE_ASSIGN_OR_RETURN(const v1::JobConfig plain, CompleteJobConfig(run.config));
  CLEAVE_RETURN_IF_ERROR(CheckTargets(plain, dataset));
  CLEAVE_ASSIGN_OR_RETURN(const auto found, SurveyFor(plain, dataset, survey));
  if (!dataset.has_encoders()) *dataset.mutable_encoders() = found.encoders();
  std::ranges::transform(found.revealing_columns(), std::back_inserter(run.warnings),
                         WarnOfRevealing);
  CheckSplitOfWeights(plain, dataset, run.warnings);
  CLEAVE_RETURN_IF_ERROR(ChooseDefaults(
      dataset,
      {found.train_counts(), found.val_counts(), found.labelled_edges(), found.same_class_edges()},
      run.config, run.choices));
  CLEAVE_ASSIGN_OR_RETURN(run.config, CompleteJobConfig(run.config));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ModelRun> ModelRun::Of(v1::JobConfig config, TrainedModel model) {
  if (config.has_infer() && model.weights.empty()) {
    return BadInput("a job with 'infer' needs a trained model; run it with 'cleave infer'");
  }
  if (!model.weights.empty() && !config.has_model()) {
    CLEAVE_ASSIGN_OR_RETURN(const auto tensors, DecodeSafetensors(model.weights));
    CLEAVE_ASSIGN_OR_RETURN(*config.mutable_model(), RecognizeModel(tensors));
  }
  CLEAVE_RETURN_IF_ERROR(CheckClasses(model.classes));
  CLEAVE_ASSIGN_OR_RETURN(const v1::JobConfig complete, CompleteJobConfig(config));
  if (config.has_infer()) config = complete;
  if (config.dataset().name().empty()) return BadInput("dataset is required");
  return ModelRun{std::move(config), std::move(model)};
}

absl::StatusOr<v1::Dataset> ModelRun::FitTo(v1::Dataset dataset, const Survey& survey) {
  *config.mutable_dataset() = dataset.ref();
  std::vector<NamedTensor> tensors;
  if (!model.weights.empty()) {
    CLEAVE_ASSIGN_OR_RETURN(tensors, DecodeSafetensors(model.weights));
    CLEAVE_ASSIGN_OR_RETURN(const auto saved, DecodeEncoders(model.weights));
    CLEAVE_ASSIGN_OR_RETURN(*dataset.mutable_encoders(),
                            saved ? MatchEncoders(*saved, dataset) : EncodersAsStored(dataset));
  }
  if (!config.has_infer()) CLEAVE_RETURN_IF_ERROR(PlanTraining(*this, dataset, survey));
  CLEAVE_RETURN_IF_ERROR(CheckUsable(config, dataset));
  if (!model.weights.empty()) {
    const v1::Classes outputs = OutputsOf(config, dataset);
    if (config.has_infer()) {
      model.classes =
          OutputsOfModel(model.classes, CountLogits(tensors, config.model().layers()), outputs);
      *dataset.mutable_outputs() = model.classes;
    } else if (model.classes.ByteSizeLong() > 0 && model.classes.kind() != outputs.kind()) {
      return BadInput("the model to start from was trained for another task than ", config.task());
    } else if (!model.classes.names().empty() &&
               !std::ranges::equal(model.classes.names(), outputs.names())) {
      return BadInput("the model to start from was trained for other classes than the dataset has");
    }
    CLEAVE_RETURN_IF_ERROR(CheckModelFits(tensors, config, dataset));
  }
  CLEAVE_RETURN_IF_ERROR(CheckJobFits(config, dataset));
  return dataset;
}

}  // namespace cleave
