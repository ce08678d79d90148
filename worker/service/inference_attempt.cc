#include "worker/service/inference_attempt.h"

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <utility>

#include "common/graph/stopwatch.h"
#include "common/job/outputs.h"
#include "common/job/recommendations.h"
#include "common/rpc/store_client.h"
#include "worker/service/recommending.h"
#include "worker/service/result_files.h"
#include "worker/service/trained_model.h"
#include "worker/tasks/edge_decoder.h"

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

void CheckFinite(std::span<const float> rows) {
  if (AllFinite(rows)) return;
  throw std::invalid_argument("the model's values are not finite on these features");
}

// Streams a rank's rows to the store, and tells the coordinator how far it has come.
class PartWriter {
 public:
  // `ascending` promises that the vertices of all calls of Add will ascend.
  PartWriter(const AttemptCall& attempt, StoreClient& store, int64_t width, bool ascending)
      : attempt_(attempt), store_(store), width_(width), ascending_(ascending) {
    progress_.set_activity("inferring");
    attempt_.writer.Write(progress_);
  }

  void Add(std::span<const int64_t> vertices, std::span<const float> rows) {
    // Recommendations have vertices among their values.
    if (!Recommends(attempt_.assignment.config())) CheckFinite(rows);
    if (open_ == nullptr) {
      open_ = std::make_unique<Writer>(store_, attempt_.assignment, attempt_.job, width_);
      if (ascending_) open_->PromiseAscending();
    }
    open_->AddPredictions(vertices, rows);
    progress_.mutable_effort()->set_vertices(done() + std::ssize(vertices));
    attempt_.metrics.inferred.Increment(std::ssize(vertices));
    attempt_.watch.NoteProgress();
    if (closing_.valid() &&
        closing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
      AwaitClosed();
    }
    if (Holds(kFractionAnywhere)) BeginClosing();
  }

  // Whether the open part has at least 1 / `fraction` of the target vertices.
  bool Holds(int64_t fraction) const {
    return (done() - closed_vertices_) * fraction >= TargetsOf(attempt_.assignment).size();
  }

  // Returns once all rows so far are durable.
  void Close() {
    BeginClosing();
    AwaitClosed();
  }

  int64_t done() const { return progress_.effort().vertices(); }

 private:
  using Writer = StoreClient::ResultsWriter;

  // The next part streams while the store syncs this one.
  void BeginClosing() {
    AwaitClosed();
    if (open_ == nullptr) return;
    closed_vertices_ = done();
    closing_ = std::async(std::launch::async, [part = std::move(open_)] { part->Finish("", ""); });
  }

  void AwaitClosed() {
    if (!closing_.valid()) return;
    closing_.get();
    progress_.mutable_effort()->set_stored_vertices(closed_vertices_);
    attempt_.writer.Write(progress_);
  }

  const AttemptCall& attempt_;
  StoreClient& store_;
  const int64_t width_;
  const bool ascending_;
  std::unique_ptr<Writer> open_;
  int64_t closed_vertices_ = 0;  // With those of the part that is closing.
  std::future<void> closing_;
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

// Every rank's record, once all have ended.
std::vector<InferenceRecord> GatherRecords(const AttemptContext& attempt, TrainedModel& model,
                                           int64_t vertices, const Stopwatch& running) {
  attempt.metrics.evaluation.Increment(running.seconds());
  const InferenceSeconds& seconds = model.inference().seconds();
  std::vector<InferenceRecord> records = attempt.collectives.AllGather<InferenceRecord>(
      {{vertices, attempt.loading_seconds, running.seconds() - seconds.computing, seconds}});
  attempt.collectives.Finish();
  return records;
}

// For results whose rows are not vertices. They are stored whole, as training's are, so a later
// attempt skips nothing.
class WholeWriter {
 public:
  WholeWriter(const AttemptContext& attempt, StoreClient& store, int64_t width)
      : attempt_(attempt), results_(store, attempt.assignment, attempt.job) {
    results_.set_width(width);
    progress_.set_activity("inferring");
    attempt_.writer.Write(progress_);
  }

  void Add(std::span<const int64_t> keys, std::span<const float> rows) {
    CheckFinite(rows);
    results_.AddPredictions(keys, rows);
    attempt_.watch.NoteProgress();
  }

  void NoteVertices(int64_t count) {
    progress_.mutable_effort()->set_vertices(progress_.effort().vertices() + count);
    attempt_.metrics.inferred.Increment(static_cast<double>(count));
    attempt_.watch.NoteProgress();
    attempt_.writer.Write(progress_);
  }

  void Finish(TrainedModel& model, const Stopwatch& running) {
    const auto records = GatherRecords(attempt_, model, progress_.effort().vertices(), running);
    const bool leads = attempt_.assignment.rank() == 0;
    if (leads) results_.AddModel(attempt_.model);
    results_.Finish("", leads ? EncodeReport(records, attempt_.assignment, attempt_.job) : "");
  }

 private:
  const AttemptContext& attempt_;
  StoreClient::ResultsWriter results_;
  v1::TrainResponse progress_;
};

void InferEdges(const AttemptContext& attempt, TrainedModel& model, StoreClient& store) {
  const Stopwatch running;
  EdgeDecoder decoder(attempt.device, attempt.collectives, *attempt.edges.targets);
  WholeWriter results(attempt, store, attempt.job.model.TaskOutputs());
  if (attempt.job.sampling.temporal) decoder.EmbedInTime(model.inference());
  model.inference().Layerwise(BatchKind::kPrediction, [&](const TargetOutputs& outputs) {
    decoder.Accumulate(outputs.batch, outputs.logits);
    results.NoteVertices(outputs.logits.rows);
  });
  decoder.Predict(model.model(), std::bind_front(&WholeWriter::Add, &results));
  results.Finish(model, running);
}

void InferTargetTable(const AttemptContext& attempt, TrainedModel& model, StoreClient& store) {
  const Stopwatch running;
  WholeWriter results(attempt, store, model.row_width());
  model.inference().Layerwise(BatchKind::kPrediction, [&](const TargetOutputs& outputs) {
    model.ToHost(outputs, std::bind_front(&WholeWriter::Add, &results));
    results.NoteVertices(outputs.logits.rows);
  });
  results.Finish(model, running);
}

void InferVertices(const AttemptContext& attempt, TrainedModel& model, StoreClient& store) {
  const v1::Assignment& assignment = attempt.assignment;
  NextPart next;
  if (assignment.has_halo_parts()) next = QueueOfParts(assignment, store, attempt.rendezvous);
  const bool recommends = Recommends(assignment.config());
  PartWriter results(
      attempt, store, recommends ? RecommendationWidth(assignment.config()) : model.row_width(),
      /*ascending=*/!recommends && !next && attempt.edges.timeline_or_null() == nullptr);
  const auto take = [&](const TargetOutputs& outputs) {
    attempt.collectives.ConfirmExchanges();
    model.ToHost(outputs, std::bind_front(&PartWriter::Add, &results));
    if (next && results.Holds(kFractionAfterHalo)) results.Close();
  };

  const Stopwatch running;
  if (recommends) {
    RecommendForAll(attempt, model, store, std::bind_front(&PartWriter::Add, &results));
  } else if (next) {
    model.inference().ByHalos(next, take);
  } else if (const Timeline* timeline = attempt.edges.timeline_or_null()) {
    const std::vector<bool> finished = store.ReadFinished(assignment);
    const auto is_left = [&](int32_t number) {
      return finished.empty() || !finished[timeline->targets[number].vertex];
    };
    model.inference().OfTimeline(is_left, take);
  } else {
    model.inference().Layerwise(BatchKind::kPrediction, take);
  }
  results.Close();
  const auto records = GatherRecords(attempt, model, results.done(), running);
  if (assignment.rank() > 0) return;
  StoreClient::ResultsWriter files(store, assignment, attempt.job);
  files.AddModel(attempt.model);
  files.Finish("", EncodeReport(records, assignment, attempt.job));
}

}  // namespace

void RunInference(const AttemptContext& attempt) {
  TrainedModel model(attempt.assignment, attempt.job, attempt.model, attempt.device,
                     attempt.collectives, attempt.part, attempt.batches, attempt.resources(),
                     attempt.edges.timeline_or_null());
  model.inference().AllowSlices(attempt.collectives);
  StoreClient store(attempt.assignment.store(), attempt.watch.token());
  if (attempt.job.labels_edges()) {
    InferEdges(attempt, model, store);
  } else if (attempt.job.has_target_table) {
    InferTargetTable(attempt, model, store);
  } else {
    InferVertices(attempt, model, store);
  }
}

}  // namespace cleave
