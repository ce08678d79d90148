#include "worker/service/inference_attempt.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "common/graph/stopwatch.h"
#include "common/rpc/store_client.h"
#include "worker/service/result_files.h"

namespace cleave {
namespace {

// Each stored part costs a synced write, and a download reads all at once. So a part is closed
// at this share of the graph, or sooner if a halo's vertices end there.
constexpr int64_t kLargestShare = 16;
constexpr int64_t kSmallestShare = 64;

VertexRange TargetsOf(const v1::Assignment& assignment) {
  return PredictedVertices(assignment.dataset().outputs(), assignment.dataset());
}

// Streams a rank's rows to the store, and tells the coordinator how far it has come.
class PartWriter {
 public:
  PartWriter(const v1::Assignment& assignment, StoreClient& store, int64_t width,
             const AttemptLinks& links)
      : assignment_(assignment), store_(store), width_(width), links_(links) {
    news_.set_activity("inferring");
    links_.writer.Write(news_);
  }

  void Add(std::span<const int64_t> vertices, std::span<const float> rows) {
    if (!std::ranges::all_of(rows, [](float value) { return std::isfinite(value); })) {
      throw std::invalid_argument("the model's values are not finite on these features");
    }
    if (!open_) open_.emplace(store_, assignment_, width_);
    open_->AddPredictions(vertices, rows);
    news_.mutable_effort()->set_vertices(done() + std::ssize(vertices));
    links_.metrics.inferred.Increment(std::ssize(vertices));
    links_.watch.NoteProgress();
    CloseAt(kLargestShare);
  }

  // Closes the part if it has a `share`th of the graph.
  void CloseAt(int64_t share) {
    const int64_t held = done() - news_.effort().stored_vertices();
    if (held * share >= TargetsOf(assignment_).size()) Close();
  }

  void Close() {
    if (!open_) return;
    open_->Finish("", "");
    open_.reset();
    news_.mutable_effort()->set_stored_vertices(done());
    links_.writer.Write(news_);
  }

  int64_t done() const { return news_.effort().vertices(); }

 private:
  const v1::Assignment& assignment_;
  StoreClient& store_;
  const int64_t width_;
  const AttemptLinks& links_;
  std::optional<StoreClient::ResultsWriter> open_;
  v1::TrainResponse news_;
};

// The queue is a counter that all ranks share, so a faster one takes more parts.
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

void RunInference(const v1::TrainRequest& request, ReadyModel& model, Collectives& collectives,
                  const AttemptLinks& links, double loading) {
  const v1::Assignment& assignment = request.assignment();
  StoreClient store(assignment.store(), links.watch.token());
  NextPart next;
  if (assignment.has_halo_parts()) next = QueueOfParts(assignment, store, links.rendezvous);
  PartWriter parts(assignment, store, model.row_width(), links);
  const auto take = [&](const Computed& computed) {
    model.ToHost(computed, std::bind_front(&PartWriter::Add, &parts));
    if (next) parts.CloseAt(kSmallestShare);
  };

  const Stopwatch running;
  if (next) {
    model.inference().ByHalos(next, take);
  } else {
    model.inference().Layerwise(BatchKind::kPrediction, take);
  }
  parts.Close();
  links.metrics.evaluation.Increment(running.seconds());
  const InferenceSeconds& seconds = model.inference().seconds();
  const std::vector<InferenceRecord> records = collectives.Gather<InferenceRecord>(
      {{parts.done(), loading, running.seconds() - seconds.computing, seconds}});
  collectives.Finish();
  if (assignment.rank() > 0) return;
  StoreClient::ResultsWriter(store, assignment)
      .Finish(request.model(), EncodeReport(records, assignment));
}

}  // namespace cleave
