#include "server/model_run.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "common/job/job_config.h"
#include "common/job/job_fit.h"
#include "common/job/model_file.h"
#include "common/job/task_config.h"
#include "common/rpc/status.h"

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

}  // namespace

absl::StatusOr<ModelRun> ModelRun::Of(v1::JobConfig config, TrainedModel model) {
  if (config.has_infer() && model.weights.empty()) {
    return BadInput("a job with 'infer' needs a trained model; run it with 'cleave infer'");
  }
  if (config.has_infer() && !config.has_model()) {
    CLEAVE_ASSIGN_OR_RETURN(const auto tensors, DecodeSafetensors(model.weights));
    CLEAVE_ASSIGN_OR_RETURN(*config.mutable_model(), RecognizeModel(tensors));
  }
  CLEAVE_RETURN_IF_ERROR(CheckClasses(model.classes));
  CLEAVE_ASSIGN_OR_RETURN(config, CompleteJobConfig(std::move(config)));
  if (config.dataset().name().empty()) return BadInput("dataset is required");
  return ModelRun{std::move(config), std::move(model)};
}

absl::StatusOr<v1::Dataset> ModelRun::FitTo(const v1::Dataset& dataset) {
  *config.mutable_dataset() = dataset.ref();
  CLEAVE_RETURN_IF_ERROR(CheckUsable(config, dataset));
  v1::Dataset seen = dataset;
  if (!model.weights.empty()) {
    CLEAVE_ASSIGN_OR_RETURN(const auto tensors, DecodeSafetensors(model.weights));
    const v1::Classes outputs = OutputsOf(config, dataset);
    if (config.has_infer()) {
      model.classes =
          OutputsOfModel(model.classes, CountLogits(tensors, config.model().layers()), outputs);
      seen = WithOutputs(dataset, model.classes);
    } else if (model.classes.ByteSizeLong() > 0 && model.classes.kind() != outputs.kind()) {
      return BadInput("the model to start from was trained for another task than ", config.task());
    } else if (!model.classes.names().empty() &&
               !std::ranges::equal(model.classes.names(), outputs.names())) {
      return BadInput("the model to start from was trained for other classes than the dataset has");
    }
    CLEAVE_RETURN_IF_ERROR(CheckModelFits(tensors, config, seen));
  }
  CLEAVE_RETURN_IF_ERROR(CheckJobFits(config, seen));
  return seen;
}

}  // namespace cleave
