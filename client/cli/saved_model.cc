#include "client/cli/saved_model.h"

#include <nlohmann/json.hpp>

#include "client/cli/terminal.h"
#include "client/files/file_digest.h"
#include "client/files/file_system.h"
#include "client/files/weights_file.h"
#include "common/job/job_config.h"
#include "common/job/model_files/safetensors.h"
#include "common/job/model_files/weights.h"
#include "common/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

constexpr char kModelFile[] = "model.safetensors";

absl::StatusOr<std::shared_ptr<const ModelFile>> FindWeights(const fs::path& path) {
  if (IsFile(path)) return OpenWeights(path);
  return BadInput("cannot read ", path.string(),
                  ": there is no such file; a model is the folder of a job's results, or a "
                  "safetensors file");
}

absl::StatusOr<v1::Classes> ReadClasses(const fs::path& path) {
  const auto report =
      nlohmann::json::parse(ContentsOf(path).value_or(""), nullptr, /*allow_exceptions=*/false);
  if (!report.contains("classes") || !report["classes"].is_array()) {
    return BadInput(path.string(), " is not JSON with a list 'classes'");
  }
  v1::Classes classes;
  for (const auto& name : report["classes"]) {
    classes.add_names(name.is_string() ? name.get<std::string>() : name.dump());
    if (!name.is_number_integer()) classes.set_text(true);
  }
  return classes;
}

}  // namespace

absl::StatusOr<SavedModel> SavedModel::Read(const fs::path& path) {
  CLEAVE_ASSIGN_OR_RETURN(const fs::path given, ResolvePath(path));
  const fs::path file = IsFile(given) ? given : given / kModelFile;
  // Other weights beside a job's results are not that job's.
  const auto has = [&](const char* name) {
    return file.filename() == kModelFile && IsFile(file.parent_path() / name);
  };
  SavedModel model;
  CLEAVE_ASSIGN_OR_RETURN(model.weights, FindWeights(file));
  const absl::StatusOr<DecodedModel> decoded = DecodeSafetensors(*model.weights);
  CLEAVE_RETURN_IF_ERROR(Annotate(decoded.status(), file.string()));
  if (has("job.yaml")) {
    CLEAVE_ASSIGN_OR_RETURN(model.job, ReadJobFile(file.parent_path() / "job.yaml", {}));
  } else {
    const absl::StatusOr<v1::ModelConfig> recognized = RecognizeModel(decoded->tensors);
    CLEAVE_RETURN_IF_ERROR(Annotate(recognized.status(), file.string()));
    *model.job.config.mutable_model() = *recognized;
  }
  if (has("report.json")) {
    CLEAVE_ASSIGN_OR_RETURN(model.classes, ReadClasses(file.parent_path() / "report.json"));
  }
  return model;
}

absl::StatusOr<std::unique_ptr<HelperJob>> SavedModel::Embed(const Client& client,
                                                             const v1::JobConfig& other) const {
  if (PredictsEdgeLabels(job.config)) {
    return BadInput("the model is for ", job.config.task(),
                    ", and gives no embeddings of vertices");
  }
  v1::JobConfig config;
  *config.mutable_dataset() = other.dataset();
  *config.mutable_resources() = other.resources();
  *config.mutable_model() = job.config.model();
  config.mutable_train()->set_epochs(0);
  Say("computing embeddings");
  return HelperJob::Run(client, config, weights.get());
}

}  // namespace cleave
