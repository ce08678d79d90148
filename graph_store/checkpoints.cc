#include "graph_store/checkpoints.h"

namespace cleave::store {

absl::Status Checkpoints::Write(Source<v1::WriteCheckpointRequest> source) {
  v1::WriteCheckpointRequest request;
  CLEAVE_ASSIGN_OR_RETURN(bool more, source(request));
  if (!more || request.step() < 1) return BadInput("a checkpoint needs a step of at least 1");
  const v1::Attempt attempt = request.attempt();
  const int64_t step = request.step();
  CLEAVE_ASSIGN_OR_RETURN(auto draft, database_.NewDraft());
  while (more) {
    CLEAVE_RETURN_IF_ERROR(draft->Append({Array::kCheckpoint}, request.data()));
    CLEAVE_ASSIGN_OR_RETURN(more, source(request));
  }
  return attempts_.WhileHeld(attempt, [&] {
    if (durable_) {
      return database_.Publish(CheckpointKey(attempt.job_id()), KeyNumber(step), {draft.get()},
                               Database::IfPresent::kReplace);
    }
    const std::scoped_lock lock(mutex_);
    unpublished_[attempt.job_id()] = {std::move(draft), step};
    return absl::OkStatus();
  });
}

absl::StatusOr<int64_t> Checkpoints::Step(const std::string& job_id) const {
  const absl::StatusOr<Location> found = Find(Snapshot(database_), job_id);
  if (absl::IsNotFound(found.status())) return 0;
  CLEAVE_RETURN_IF_ERROR(found.status());
  return found->step;
}

absl::Status Checkpoints::Read(const std::string& job_id,
                               Sink<v1::ReadCheckpointResponse> sink) const {
  const Snapshot snapshot(database_);
  CLEAVE_ASSIGN_OR_RETURN(const Location found, Find(snapshot, job_id));
  v1::ReadCheckpointResponse response;
  return snapshot.Open(found.object, {Array::kCheckpoint})
      .ForEachBlock([&](std::string_view block) {
        response.set_data(block);
        return sink(response);
      });
}

absl::Status Checkpoints::Delete(const std::string& job_id) {
  const absl::Status removed = database_.Remove({CheckpointKey(job_id)});
  const std::scoped_lock lock(mutex_);
  unpublished_.erase(job_id);
  return absl::IsNotFound(removed) ? absl::OkStatus() : removed;
}

absl::StatusOr<Checkpoints::Location> Checkpoints::Find(const Snapshot& snapshot,
                                                        const std::string& job_id) const {
  const std::scoped_lock lock(mutex_);
  if (const auto kept = unpublished_.find(job_id); kept != unpublished_.end()) {
    return Location{kept->second.draft->object(), kept->second.step};
  }
  const absl::StatusOr<Record> record = snapshot.Get(CheckpointKey(job_id));
  if (absl::IsNotFound(record.status())) {
    return absl::NotFoundError("job " + Quoted(job_id) + " has no checkpoint");
  }
  CLEAVE_RETURN_IF_ERROR(record.status());
  return Location{record->objects.front(), TrailingKeyNumber(record->payload)};
}

}  // namespace cleave::store
