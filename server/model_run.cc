#include "server/model_run.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "common/job/job_config.h"
#include "common/job/model_config.h"
#include "common/job/model_file.h"
#include "common/rpc/status.h"

namespace cleave {
namespace {

v1::Classes DefaultClasses(int64_t logits, const v1::Dataset& dataset) {
  if (logits == dataset.vertex_types(0).classes_size()) return ClassesOf(dataset);
  v1::Classes classes;
  for (int64_t index = 0; index < logits; ++index) classes.add_names(absl::StrCat(index));
  return classes;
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
    if (config.has_infer() && model.classes.names().empty()) {
      model.classes = DefaultClasses(CountLogits(tensors, config.model().layers()), dataset);
    }
    if (config.has_infer()) seen = WithClasses(dataset, model.classes);
    CLEAVE_RETURN_IF_ERROR(CheckModelFits(tensors, config, seen));
  }
  CLEAVE_RETURN_IF_ERROR(CheckJobFits(config, seen));
  return seen;
}

}  // namespace cleave
