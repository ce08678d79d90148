#include "graph_store/checkpoints.h"

#include "graph_store/embedding_records.h"

namespace cleave::store {

absl::Status Checkpoints::Write(Source<v1::WriteCheckpointRequest> source) {
  v1::WriteCheckpointRequest request;
  CLEAVE_ASSIGN_OR_RETURN(bool more, source(request));
  if (!more || request.step() < 1) return BadInput("a checkpoint needs a step of at least 1");
  const v1::Attempt attempt = request.attempt();
  const int64_t step = request.step();
  const bool embeddings = request.embeddings();
  CLEAVE_ASSIGN_OR_RETURN(auto draft, database_.NewDraft());
  draft->JoinFileGroup(CheckpointKey(attempt.job_id()) + KeyNumber(step));
  while (more) {
    CLEAVE_RETURN_IF_ERROR(draft->Append({Array::kCheckpoint}, request.data()));
    CLEAVE_ASSIGN_OR_RETURN(more, source(request));
  }
  return attempts_.WhileHeld(attempt, [&] {
    if (!embeddings) return Replace(attempt, step, std::move(draft));
    const std::scoped_lock lock(mutex_);
    embeddings_[{attempt.job_id(), attempt.number()}][step].push_back(std::move(draft));
    return absl::OkStatus();
  });
}

absl::Status Checkpoints::Replace(const v1::Attempt& attempt, int64_t step,
                                  std::unique_ptr<Draft> message) {
  // A checkpoint that is saved again at the same step comes without its embeddings, so keep the
  // stored one that has them.
  const absl::StatusOr<Location> present = Find(Snapshot(database_), attempt.job_id());
  if (present.ok() && present->step == step && present->objects.size() > 1) return absl::OkStatus();
  Drafts drafts;
  drafts.push_back(std::move(message));
  std::unique_lock lock(mutex_);
  std::map<int64_t, Drafts>& waiting = embeddings_[{attempt.job_id(), attempt.number()}];
  std::ranges::move(waiting[step], std::back_inserter(drafts));
  waiting.erase(waiting.begin(), waiting.upper_bound(step));
  lock.unlock();
  std::vector<Draft*> published(drafts.size());
  std::ranges::transform(drafts, published.begin(), &std::unique_ptr<Draft>::get);
  return database_.Publish(CheckpointKey(attempt.job_id()), KeyNumber(step), published,
                           Database::IfPresent::kReplace);
}

void Checkpoints::Discard(const v1::Attempt& attempt) {
  const std::scoped_lock lock(mutex_);
  embeddings_.erase({attempt.job_id(), attempt.number()});
}

absl::StatusOr<int64_t> Checkpoints::Step(const std::string& job_id) const {
  const absl::StatusOr<Location> found = Find(Snapshot(database_), job_id);
  if (absl::IsNotFound(found.status())) return 0;
  CLEAVE_RETURN_IF_ERROR(found.status());
  return found->step;
}

absl::Status Checkpoints::Read(const v1::ReadCheckpointRequest& request,
                               Sink<v1::ReadCheckpointResponse> sink) const {
  const Snapshot snapshot(database_);
  CLEAVE_ASSIGN_OR_RETURN(const Location found, Find(snapshot, request.job_id()));
  if (request.embeddings() && request.step() != found.step) {
    return absl::AbortedError("a later attempt has replaced the checkpoint");
  }
  const std::span objects(found.objects);
  v1::ReadCheckpointResponse response;
  const auto send = [&](std::string_view bytes) {
    response.set_data(bytes);
    return sink(response);
  };
  if (request.embeddings() && request.record_bytes() != 0) {
    return SendRowsByVertex(snapshot, objects.subspan(1), Array::kCheckpoint,
                            {request.record_bytes(), request.row_bytes()}, send);
  }
  for (const int64_t object : request.embeddings() ? objects.subspan(1) : objects.first(1)) {
    CLEAVE_RETURN_IF_ERROR(snapshot.Open(object, {Array::kCheckpoint}).ForEachBlock(send));
  }
  return absl::OkStatus();
}

absl::Status Checkpoints::Delete(const std::string& job_id) {
  const absl::Status removed = database_.Remove({CheckpointKey(job_id)});
  return absl::IsNotFound(removed) ? absl::OkStatus() : removed;
}

absl::StatusOr<Checkpoints::Location> Checkpoints::Find(const Snapshot& snapshot,
                                                        const std::string& job_id) {
  const absl::StatusOr<Record> record = snapshot.Get(CheckpointKey(job_id));
  if (absl::IsNotFound(record.status())) {
    return absl::NotFoundError("job " + Quoted(job_id) + " has no checkpoint");
  }
  CLEAVE_RETURN_IF_ERROR(record.status());
  return Location{record->objects, TrailingKeyNumber(record->payload)};
}

}  // namespace cleave::store
