#pragma once

// The models that predictions name: which they are, where their weights lie, and whether they fit
// their datasets.

#include <memory>
#include <mutex>
#include <string>

#include "cleave/v1/prediction.pb.h"
#include "common/job/job_plan.h"
#include "common/recently_used.h"
#include "server/coordinator.h"

namespace cleave {

// A model that has been checked against one version of a dataset. It has no weights.
struct ServedModel {
  // The dataset's version, with its time of creation.
  v1::DatasetRef Version() const;
  bool IsFor(const v1::DatasetRef& version) const;

  std::string key;       // The same for all requests that mean this model on this version.
  v1::JobConfig config;  // Of an inference job.
  v1::Dataset dataset;   // With the model's encoders, and its classes as `outputs`.
  JobPlan job;
  // Held to send the weights, so that many first calls do not send a copy each.
  std::shared_ptr<std::timed_mutex> loading = std::make_shared<std::timed_mutex>();
};

// The part of a request that says what to run.
struct WantedModel {
  v1::SubmitJobRequest job;  // For one worker, and without the weights.
  std::string sha256;        // Of the weights, unless they are a job's.
  std::string_view weights;  // If the request has them. A view of it.
  std::string key;           // Of all the above.
};

// Thread-safe.
class ServedModels {
 public:
  explicit ServedModels(Coordinator& coordinator);

  // Holds a model.safetensors, and returns its digest.
  std::string Upload(std::string weights);

  absl::StatusOr<WantedModel> WantedBy(const v1::PredictRequest& request) const;
  // Fetches the weights. FAILED_PRECONDITION if they are an upload that is no longer held.
  absl::StatusOr<ModelRun> Fetch(const WantedModel& wanted, const Abandoned& abandoned);

  // What Prepare last gave for such a request, or null. Its version may since have been replaced.
  std::shared_ptr<const ServedModel> Recall(const WantedModel& wanted);
  // Checks the model against a dataset, unless that has been done. If it fetches the weights to do
  // so, it leaves them in `weights`. A preview is not remembered.
  absl::StatusOr<std::shared_ptr<const ServedModel>> Prepare(const WantedModel& wanted,
                                                             const v1::Dataset& stored,
                                                             const Abandoned& abandoned,
                                                             std::string& weights);

 private:
  Coordinator& coordinator_;
  RecentlyUsed<std::string, std::string> uploads_;   // By digest.
  RecentlyUsed<std::string, ServedModel> prepared_;  // By the WantedModel's key.
  std::mutex preparing_;  // Each that is being checked takes a few times its size in memory.
};

// Whether the dataset is one that PreviewAppend has made.
inline bool IsPreview(const v1::Dataset& dataset) { return dataset.ref().version() < 0; }

}  // namespace cleave
