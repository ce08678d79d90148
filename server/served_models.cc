#include "server/served_models.h"

#include <algorithm>
#include <array>
#include <utility>

#include "common/job/layout_names.h"
#include "common/job/planning/inheritance.h"
#include "common/rpc/bytes.h"
#include "common/rpc/sha256.h"
#include "common/status.h"

namespace cleave {
namespace {

constexpr size_t kUploadedBytesKept = kMaxModelBytes;
constexpr size_t kPreparedModelsKept = 64;

v1::DatasetRef ExactVersionOf(const v1::Dataset& dataset) {
  v1::DatasetRef version = dataset.ref();
  version.set_created_unix_ms(dataset.created_unix_ms());
  return version;
}

}  // namespace

v1::DatasetRef ServedModel::Version() const { return ExactVersionOf(dataset); }

bool ServedModel::IsFor(const v1::DatasetRef& version) const {
  return version.version() == dataset.ref().version() &&
         version.created_unix_ms() == dataset.created_unix_ms();
}

ServedModels::ServedModels(Coordinator& coordinator)
    : coordinator_(coordinator), uploads_(kUploadedBytesKept), prepared_(kPreparedModelsKept) {}

std::string ServedModels::Upload(std::string weights) {
  std::string digest = Sha256(weights);
  const size_t cost = std::max(weights.size(), kChunkBytes);
  uploads_.Add(digest, std::make_shared<const std::string>(std::move(weights)), cost);
  return digest;
}

absl::StatusOr<WantedModel> ServedModels::WantedBy(const v1::PredictRequest& request) const {
  const std::array given_ways = {!request.model_job_id().empty(), !request.model().empty(),
                                 !request.model_sha256().empty()};
  if (std::ranges::count(given_ways, true) != 1) {
    return BadInput("give one of model_job_id, model and model_sha256");
  }
  WantedModel wanted;
  wanted.weights = request.model();
  wanted.sha256 = wanted.weights.empty() ? request.model_sha256() : Sha256(wanted.weights);
  wanted.job.set_model_job_id(request.model_job_id());
  *wanted.job.mutable_classes() = request.classes();
  const v1::JobConfig& given = request.config();
  v1::JobConfig& config = *wanted.job.mutable_config();
  if (!request.model_job_id().empty()) {
    CLEAVE_ASSIGN_OR_RETURN(const v1::Job trained, coordinator_.jobs().Get(request.model_job_id()));
    *config.mutable_dataset() = trained.config().dataset();
    config.mutable_dataset()->set_created_unix_ms(trained.dataset_created_unix_ms());
    *config.mutable_resources() = trained.config().resources();
  }
  if (given.has_dataset()) *config.mutable_dataset() = given.dataset();
  if (given.has_resources()) *config.mutable_resources() = given.resources();
  config = InheritModel(given, config);
  *config.mutable_infer() = given.infer();
  config.mutable_parallel()->set_order(kNativeOrder);
  if (config.dataset().name().empty()) return BadInput("dataset is required");
  wanted.key = Sha256(wanted.job.SerializeAsString()) + wanted.sha256;
  return wanted;
}

absl::StatusOr<ModelRun> ServedModels::Fetch(const WantedModel& wanted,
                                             const Abandoned& abandoned) {
  v1::SubmitJobRequest job = wanted.job;
  job.set_model(wanted.weights);
  if (wanted.weights.empty() && !wanted.sha256.empty()) {
    const std::shared_ptr<const std::string> uploaded = uploads_.Find(wanted.sha256);
    if (uploaded == nullptr) {
      return absl::FailedPreconditionError(
          "the coordinator holds no model of this model_sha256; send it with UploadModel");
    }
    job.set_model(*uploaded);
  }
  return coordinator_.Resolve(job, JobModel(), abandoned);
}

std::shared_ptr<const ServedModel> ServedModels::Recall(const WantedModel& wanted) {
  return prepared_.Find(wanted.key);
}

absl::StatusOr<std::shared_ptr<const ServedModel>> ServedModels::Prepare(const WantedModel& wanted,
                                                                         const v1::Dataset& stored,
                                                                         const Abandoned& abandoned,
                                                                         std::string& weights) {
  const auto recall = [&] {
    auto known = Recall(wanted);
    return known != nullptr && known->IsFor(ExactVersionOf(stored)) ? known : nullptr;
  };
  if (auto known = recall()) return known;
  const std::scoped_lock one_at_a_time(preparing_);
  if (auto known = recall()) return known;
  CLEAVE_ASSIGN_OR_RETURN(ModelRun run, Fetch(wanted, abandoned));
  auto model = std::make_shared<ServedModel>();
  CLEAVE_ASSIGN_OR_RETURN(model->dataset, run.FitTo(stored));
  model->config = std::move(run.config);
  model->job = CompileJob(model->config, model->dataset);
  model->key =
      Sha256(absl::StrCat(wanted.job.model_job_id(), wanted.sha256,
                          model->config.SerializeAsString(), model->dataset.SerializeAsString()));
  weights = std::move(run.model.weights).tail();
  if (!IsPreview(stored)) prepared_.Add(wanted.key, model);
  return model;
}

}  // namespace cleave
