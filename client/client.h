#pragma once

// The C++ client library. catalog.proto and coordinator.proto describe the messages, and what each
// call may fail with.

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/backup.pb.h"
#include "cleave/v1/catalog.pb.h"
#include "cleave/v1/coordinator.pb.h"
#include "cleave/v1/layout.pb.h"
#include "cleave/v1/links.pb.h"
#include "cleave/v1/membership.pb.h"
#include "cleave/v1/prediction.pb.h"

namespace cleave {

class ModelFile;

// Cleave's public API, through one coordinator. Calls block, and fail with the codes that the
// protocol documents. Copies share a connection and may be used from any thread.
class Client {
 public:
  // Takes each message of a stream. An error from it ends the call, which returns that error.
  template <typename Message>
  using Sink = std::function<absl::Status(const Message&)>;
  // Gives every chunk of a dataset to the sink, and stops at the sink's first error.
  using ChunkSource = std::function<absl::Status(const Sink<v1::ImportDatasetRequest>&)>;

  // Connects at the first call. Once `stop` is requested, every call ends as CANCELLED.
  explicit Client(const std::string& address, std::stop_token stop = {});

  // A copy that ignores `stop`, for calls whose outcome must be known and for cleaning up.
  Client Unstoppable() const;
  // A copy that downloads a succeeded job's results from the store itself, which spares the
  // coordinator's relay. This process must be able to reach that address without a proxy.
  Client WithStoreAt(std::string address) const;

  // Runs `calls` again while they fail because the server or its store is away, for up to ten
  // minutes an outage. A server that has never answered is not waited for.
  absl::Status Retrying(const std::function<absl::Status()>& calls,
                        const std::function<void(const absl::Status&)>& on_outage) const;

  // Submitting again with the same non-empty `request_id` returns the same job. `model` is the
  // bytes of a model.safetensors to start from.
  absl::StatusOr<v1::Job> SubmitJob(const v1::JobConfig& config, const std::string& request_id = "",
                                    const std::string& model = "") const;
  // `weights`, if given, are streamed in place of the request's `model`.
  absl::StatusOr<v1::Job> SubmitJob(const v1::SubmitJobRequest& request,
                                    const ModelFile* weights = nullptr) const;
  absl::StatusOr<v1::Job> GetJob(const std::string& id) const;
  // Like every listing here, it joins all the server's pages.
  absl::StatusOr<std::vector<v1::Job>> ListJobs() const;
  absl::StatusOr<v1::Job> CancelJob(const std::string& id) const;
  absl::StatusOr<v1::Job> ResumeJob(const std::string& id) const;
  absl::Status DeleteJob(const std::string& id) const;
  // Reports each change, and returns the job in its final state, which may be a failure.
  absl::StatusOr<v1::Job> WatchJob(const std::string& id,
                                   const std::function<void(const v1::Job&)>& on_change) const;

  // An error from `source` or from the server stores nothing. The header may ask to append.
  // `repeated` is set to whether the dataset had these rows already, so that nothing was stored.
  absl::StatusOr<v1::Dataset> ImportDataset(const v1::ImportHeader& header,
                                            const ChunkSource& source,
                                            bool* repeated = nullptr) const;
  // Describes the dataset's latest version.
  absl::StatusOr<v1::Dataset> GetDataset(const std::string& name) const;
  absl::StatusOr<v1::Dataset> GetDataset(const v1::DatasetRef& version) const;
  absl::StatusOr<std::vector<v1::Dataset>> ListDatasets() const;
  // Fills in `stored_bytes` and `stored_versions`, which only a listing has. If that call fails, it
  // returns the dataset as it was.
  v1::Dataset WithStoredSize(v1::Dataset dataset) const;
  absl::Status DeleteDataset(const std::string& name) const;
  absl::StatusOr<v1::CompactDatasetResponse> CompactDataset(const std::string& name) const;
  // Calls `take` for every vertex of one type, with the user's id, in decimal if it is an integer,
  // and whether an append has removed the vertex.
  absl::Status ListIds(const v1::DatasetRef& dataset, int32_t vertex_type,
                       const std::function<void(const std::string& id, bool removed)>& take) const;
  // Streams the out-neighbours of some vertices along one edge type, held-out edges included.
  absl::Status ListDestinations(const v1::ListDestinationsRequest& request,
                                const Sink<v1::ListDestinationsResponse>& sink) const;

  // Streams a job's dataset description, model, report and predictions, in that order.
  absl::Status DownloadResults(const std::string& id,
                               const Sink<v1::DownloadResultsResponse>& sink) const;
  absl::Status DeleteResults(const std::string& id) const;
  absl::StatusOr<std::vector<v1::StoredResults>> ListResults() const;

  // Streams a consistent copy of the server's databases.
  absl::Status Backup(const Sink<v1::BackupResponse>& sink) const;

  // Partitions and orders a dataset. The sink gets the rows that the request asks for, if any.
  absl::StatusOr<v1::LayoutReport> MakeLayout(const v1::MakeLayoutRequest& request,
                                              const Sink<v1::LayoutRows>& sink) const;

  // Asks a trained model about some vertices. It has no deadline, since the first call loads the
  // graph. The request's `model` may have up to 1 GiB, and is sent only if the server lacks it.
  absl::StatusOr<v1::PredictResponse> Predict(v1::PredictRequest request) const;
  // The same for a link prediction model's scores and recommendations.
  absl::StatusOr<v1::ScoreResponse> Score(v1::ScoreRequest request) const;
  absl::StatusOr<v1::RecommendResponse> Recommend(v1::RecommendRequest request) const;

  absl::StatusOr<std::vector<v1::Daemon>> ListDaemons() const;

 private:
  class Connection;

  // Puts the digest of the request's `model` in its place, and makes `call`, which sends the
  // request. If the server lacks the model, it uploads that and calls again.
  absl::Status CallWithModel(v1::PredictRequest& request,
                             const std::function<absl::Status()>& call) const;
  absl::Status UploadModel(const std::string& model) const;

  std::shared_ptr<Connection> connection_;
  std::stop_token stop_;
  std::string store_address_;
};

// How many of these daemons are workers that take jobs.
int64_t CountWorkersForJobs(const std::vector<v1::Daemon>& daemons);

}  // namespace cleave
