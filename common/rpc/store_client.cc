#include "common/rpc/store_client.h"

#include <utility>

#include "common/job/dataset_view.h"
#include "common/rpc/attempt_calls.h"
#include "common/rpc/bytes.h"
#include "common/rpc/channel.h"

namespace cleave {
namespace {

using Stub = v1::GraphStoreService::Stub;

}  // namespace

StoreClient::StoreClient(const v1::Peer& store, std::stop_token stop)
    : name_(store.name()),
      stop_(std::move(stop)),
      channel_(Connect(store.address())),
      stub_(v1::GraphStoreService::NewStub(channel_)),
      shards_(std::make_unique<ShardReader>(channel_, name_, stop_)) {}

v1::HasLayoutResponse StoreClient::HasLayout(const v1::LayoutKey& layout) {
  v1::HasLayoutRequest request;
  *request.mutable_layout() = layout;
  StoppableCall call(stop_);
  SetDeadline(*call.context());
  v1::HasLayoutResponse response;
  ThrowIfFailed(stub_->HasLayout(call.context(), request, &response), name_);
  return response;
}

void StoreClient::ReadLayout(const v1::LayoutKey& stored, bool inherited,
                             std::vector<int32_t>& owners, std::vector<int32_t>& rows) {
  v1::ReadLayoutRequest request;
  *request.mutable_layout() = stored;
  request.set_inherited(inherited);
  Read(&Stub::ReadLayout, request, [&](const v1::ReadLayoutResponse& response) {
    ThrowIfFailed(AppendBytes(response.chunk().owners(), owners));
    ThrowIfFailed(AppendBytes(response.chunk().rows(), rows));
  });
}

std::vector<int32_t> StoreClient::ReadOwners(const v1::LayoutKey& stored) {
  std::vector<int32_t> owners;
  std::vector<int32_t> rows;
  ReadLayout(stored, /*inherited=*/false, owners, rows);
  return owners;
}

std::vector<bool> StoreClient::ReadFinished(const v1::Assignment& assignment) {
  if (assignment.finished_vertices() == 0) return {};
  std::vector<bool> finished(VertexCount(assignment.dataset()));
  v1::ReadFinishedRequest request;
  request.set_job_id(assignment.attempt().job_id());
  Read(&Stub::ReadFinished, request, [&](const v1::ReadFinishedResponse& response) {
    for (const int64_t vertex : ValuesIn<int64_t>(response.vertices())) finished.at(vertex) = true;
  });
  return finished;
}

void StoreClient::ReadIds(const v1::DatasetRef& dataset, int type,
                          const std::function<void(const v1::ValueColumn&)>& take) {
  v1::ReadIdsRequest request;
  *request.mutable_dataset() = dataset;
  request.set_vertex_type(type);
  Read(&Stub::ReadIds, request, [&](const v1::ReadIdsResponse& response) { take(response.ids()); });
}

std::vector<float> StoreClient::ReadLogits(const v1::Attempt& attempt, const v1::Dataset& dataset,
                                           int64_t width) {
  v1::ReadLogitsRequest request;
  *request.mutable_attempt() = attempt;
  *request.mutable_dataset() = dataset.ref();
  const size_t size = VertexCount(dataset) * width;
  std::vector<float> logits;
  logits.reserve(size);
  Read(&Stub::ReadLogits, request, [&](const v1::ReadLogitsResponse& response) {
    ThrowIfFailed(AppendBytes(response.logits(), logits));
  });
  if (logits.size() != size) throw std::invalid_argument(attempt.job_id() + " has no predictions");
  return logits;
}

void StoreClient::WriteLayout(const v1::LayoutKey& layout, std::span<const int32_t> owners,
                              std::span<const int32_t> rows) {
  StoppableCall call(stop_);
  v1::WriteLayoutResponse response;
  const auto writer = stub_->WriteLayout(call.context(), &response);
  v1::WriteLayoutRequest request;
  *request.mutable_layout() = layout;
  for (size_t chunk = 0; chunk < ChunkCount(AsBytes(owners)); ++chunk) {
    request.mutable_chunk()->set_owners(ChunkOf(AsBytes(owners), chunk));
    request.mutable_chunk()->set_rows(ChunkOf(AsBytes(rows), chunk));
    if (!writer->Write(request)) break;
  }
  writer->WritesDone();
  ThrowIfFailed(writer->Finish(), name_);
}

StoreClient::ResultsWriter::ResultsWriter(StoreClient& store, const v1::Assignment& assignment,
                                          const JobPlan& job, int64_t part_width)
    : name_(store.name_),
      call_(store.stop_),
      writer_(store.stub_->WriteResults(call_.context(), &response_)) {
  *request_.mutable_attempt() = assignment.attempt();
  *request_.mutable_dataset() = assignment.dataset().ref();
  request_.set_rank(assignment.rank());
  request_.set_part_width(part_width);
  request_.set_width(job.model.TaskOutputs());
  request_.set_memory_bytes(job.memory_budget);
}

void StoreClient::ResultsWriter::AddPredictions(std::span<const int64_t> vertices,
                                                std::span<const float> logits) {
  request_.mutable_vertices()->append(AsBytes(vertices));
  request_.mutable_logits()->append(AsBytes(logits));
  constexpr size_t kSendAtBytes = kChunkBytes / 4;
  if (request_.vertices().size() + request_.logits().size() >= kSendAtBytes) Send();
}

void StoreClient::ResultsWriter::AddEmbeddings(std::span<const float> records, int64_t width) {
  request_.set_embedding_row_bytes(width * int64_t{sizeof(float)});
  for (size_t chunk = 0; chunk < ChunkCount(AsBytes(records)); ++chunk) {
    request_.set_embedding_records(ChunkOf(AsBytes(records), chunk));
    Send();
  }
  request_.clear_embedding_records();
}

void StoreClient::ResultsWriter::AddModel(const ModelFile& model) {
  ThrowIfFailed(model.Stream(0, model.size(), [this](std::string_view piece) {
    request_.set_model(piece);
    Send();
    return absl::OkStatus();
  }));
  request_.clear_model();
}

void StoreClient::ResultsWriter::Finish(std::string_view model, std::string_view report) {
  for (size_t chunk = 0; chunk < std::max({ChunkCount(model), ChunkCount(report), size_t{1}});
       ++chunk) {
    request_.set_model(ChunkOf(model, chunk));
    request_.set_report(ChunkOf(report, chunk));
    Send();
  }
  writer_->WritesDone();
  ThrowIfFailed(writer_->Finish(), name_);
}

void StoreClient::ResultsWriter::Send() {
  if (!writer_->Write(request_)) {
    ThrowIfFailed(writer_->Finish(), name_);
    throw std::runtime_error(name_ + " stopped taking the results");
  }
  request_.clear_vertices();
  request_.clear_logits();
}

void StoreClient::WriteCheckpoint(const v1::Attempt& attempt, int64_t step,
                                  std::string_view checkpoint) {
  SendCheckpoint(attempt, step, /*embeddings=*/false,
                 [&](const TakeBytes& send) { send(checkpoint); });
}

void StoreClient::WriteEmbeddings(const v1::Attempt& attempt, int64_t step,
                                  const std::function<void(const TakeBytes&)>& produce) {
  SendCheckpoint(attempt, step, /*embeddings=*/true, produce);
}

void StoreClient::SendCheckpoint(const v1::Attempt& attempt, int64_t step, bool embeddings,
                                 const std::function<void(const TakeBytes&)>& produce) {
  StoppableCall call(stop_);
  v1::WriteCheckpointResponse response;
  const auto writer = stub_->WriteCheckpoint(call.context(), &response);
  v1::WriteCheckpointRequest request;
  *request.mutable_attempt() = attempt;
  request.set_step(step);
  request.set_embeddings(embeddings);
  bool open = writer->Write(request);
  produce([&](std::string_view bytes) {
    for (size_t chunk = 0; open && chunk < ChunkCount(bytes); ++chunk) {
      request.set_data(ChunkOf(bytes, chunk));
      open = writer->Write(request);
    }
  });
  writer->WritesDone();
  ThrowIfFailed(writer->Finish(), name_);
}

void StoreClient::ReadEmbeddings(const std::string& job_id, int64_t step, const TakeBytes& take) {
  v1::ReadCheckpointRequest request;
  request.set_job_id(job_id);
  request.set_embeddings(true);
  request.set_step(step);
  Read(&Stub::ReadCheckpoint, request,
       [&](const v1::ReadCheckpointResponse& response) { take(response.data()); });
}

std::string StoreClient::ReadCheckpoint(const std::string& job_id) {
  v1::ReadCheckpointRequest request;
  request.set_job_id(job_id);
  std::string checkpoint;
  Read(&Stub::ReadCheckpoint, request,
       [&](const v1::ReadCheckpointResponse& response) { checkpoint += response.data(); });
  return checkpoint;
}

}  // namespace cleave
