#include "worker/service/inference_attempt.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <utility>

#include "common/graph/stopwatch.h"
#include "common/job/outputs.h"
#include "common/rpc/store_client.h"
#include "worker/service/result_files.h"
#include "worker/service/trained_model.h"

namespace cleave {
namespace {

// Results are stored in parts, each of which a later attempt can skip. But a part costs a synced
// write, and a download reads all parts at once, so they should be few. A part is closed once it
// has a 16th of the target vertices, or a 64th if a halo's vertices end there.
constexpr int64_t kFractionAnywhere = 16;
constexpr int64_t kFractionAfterHalo = 64;

VertexRange TargetsOf(const v1::Assignment& assignment) {
  return PredictedVertices(assignment.dataset().outputs(), assignment.dataset());
}

// Streams a rank's rows to the store, and tells the coordinator how far it has come.
class PartWriter {
 public:
  PartWriter(const AttemptCall& attempt, StoreClient& store, int64_t width)
      : attempt_(attempt), store_(store), width_(width) {
    progress_.set_activity("inferring");
    attempt_.writer.Write(progress_);
  }

  void Add(std::span<const int64_t> vertices, std::span<const float> rows) {
    if (!std::ranges::all_of(rows, [](float value) { return std::isfinite(value); })) {
      throw std::invalid_argument("the model's values are not finite on these features");
    }
    if (!open_) open_.emplace(store_, attempt_.assignment, attempt_.job, width_);
    open_->AddPredictions(vertices, rows);
    progress_.mutable_effort()->set_vertices(done() + std::ssize(vertices));
    attempt_.metrics.inferred.Increment(std::ssize(vertices));
    attempt_.watch.NoteProgress();
    CloseIfHolding(kFractionAnywhere);
  }

  // Closes the part if it has at least 1 / `fraction` of the target vertices.
  void CloseIfHolding(int64_t fraction) {
    const int64_t held = done() - progress_.effort().stored_vertices();
    if (held * fraction >= TargetsOf(attempt_.assignment).size()) Close();
  }

  void Close() {
    if (!open_) return;
    open_->Finish("", "");
    open_.reset();
    progress_.mutable_effort()->set_stored_vertices(done());
    attempt_.writer.Write(progress_);
  }

  int64_t done() const { return progress_.effort().vertices(); }

 private:
  const AttemptCall& attempt_;
  StoreClient& store_;
  const int64_t width_;
  std::optional<StoreClient::ResultsWriter> open_;
  v1::TrainResponse progress_;
};

// The halo strategy's parts, without the vertices that earlier attempts finished. The queue is a
// counter that all ranks share, so a faster rank takes more parts.
NextPart QueueOfParts(const v1::Assignment& assignment, StoreClient& store,
                      Rendezvous& rendezvous) {
  const std::vector<bool> finished = store.ReadFinished(assignment);
  const std::vector<int32_t> owners = store.ReadOwners(assignment.halo_parts());
  std::vector<std::vector<int32_t>> parts(assignment.halo_parts().parts());
  const VertexRange targets = TargetsOf(assignment);
  for (auto vertex = static_cast<int32_t>(targets.begin); vertex < targets.end; ++vertex) {
    if (finished.empty() || !finished[vertex]) parts[owners[vertex]].push_back(vertex);
  }
  return [parts = std::move(parts), &rendezvous]() mutable -> std::optional<std::vector<int32_t>> {
    for (int64_t taken = 0; (taken = rendezvous.Add("parts taken", 1)) <= std::ssize(parts);) {
      if (!parts[taken - 1].empty()) return std::move(parts[taken - 1]);
    }
    return std::nullopt;
  };
}

}  // namespace

void RunInference(const AttemptContext& attempt) {
  const v1::Assignment& assignment = attempt.assignment;
  TrainedModel model(assignment, attempt.job, attempt.model, attempt.device, attempt.collectives,
                     attempt.part, attempt.batches);
  StoreClient store(assignment.store(), attempt.watch.token());
  NextPart next;
  if (assignment.has_halo_parts()) next = QueueOfParts(assignment, store, attempt.rendezvous);
  PartWriter results(attempt, store, model.row_width());
  const auto take = [&](const TargetOutputs& outputs) {
    attempt.collectives.ConfirmExchanges();
    model.ToHost(outputs, std::bind_front(&PartWriter::Add, &results));
    if (next) results.CloseIfHolding(kFractionAfterHalo);
  };

  const Stopwatch running;
  if (next) {
    model.inference().ByHalos(next, take);
  } else {
    model.inference().Layerwise(BatchKind::kPrediction, take);
  }
  results.Close();
  attempt.metrics.evaluation.Increment(running.seconds());
  const InferenceSeconds& seconds = model.inference().seconds();
  const std::vector<InferenceRecord> records = attempt.collectives.AllGather<InferenceRecord>(
      {{results.done(), attempt.loading_seconds, running.seconds() - seconds.computing, seconds}});
  attempt.collectives.Finish();
  if (assignment.rank() > 0) return;
  StoreClient::ResultsWriter(store, assignment, attempt.job)
      .Finish(attempt.model, EncodeReport(records, assignment, attempt.job));
}

}  // namespace cleave
