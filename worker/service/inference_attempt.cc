#include "worker/service/inference_attempt.h"

#include <algorithm>
#include <cmath>
#include <functional>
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
  if (std::ranges::all_of(rows, [](float value) { return std::isfinite(value); })) return;
  throw std::invalid_argument("the model's values are not finite on these features");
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
    // Recommendations have vertices among their values.
    if (!Recommends(attempt_.assignment.config())) CheckFinite(rows);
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
  PartWriter results(attempt, store,
                     recommends ? RecommendationWidth(assignment.config()) : model.row_width());
  const auto take = [&](const TargetOutputs& outputs) {
    attempt.collectives.ConfirmExchanges();
    model.ToHost(outputs, std::bind_front(&PartWriter::Add, &results));
    if (next) results.CloseIfHolding(kFractionAfterHalo);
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
