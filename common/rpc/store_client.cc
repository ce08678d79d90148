#include "common/rpc/store_client.h"

#include <limits>
#include <numeric>
#include <utility>

#include "common/job/layout_choice.h"
#include "common/rpc/attempt_calls.h"
#include "common/rpc/bytes.h"
#include "common/rpc/channel.h"

namespace cleave {
namespace {

using Stub = v1::GraphStoreService::Stub;

template <typename Request>
Request Selecting(const v1::LayoutKey& layout, int part) {
  Request request;
  v1::Selection& selection = *request.mutable_selection();
  *selection.mutable_layout() = StoredKey(layout);
  selection.set_part(part);
  if (layout.slices().empty()) return request;
  selection.set_part(std::accumulate(layout.slices().begin(), layout.slices().begin() + part, 0));
  selection.set_more_parts(layout.slices(part) - 1);
  return request;
}

// Gives each part its slices, one after another.
void JoinSlices(const v1::LayoutKey& layout, VertexTable& vertices) {
  std::vector<int32_t> sizes(StoredKey(layout).parts());
  for (const int32_t slice : vertices.owners) ++sizes[slice];
  std::vector<int32_t> owners;
  std::vector<int32_t> first_rows;
  for (int part = 0; part < layout.parts(); ++part) {
    for (int32_t slice = 0, row = 0; slice < layout.slices(part); ++slice) {
      first_rows.push_back(row);
      row += sizes[owners.size()];
      owners.push_back(part);
    }
  }
  for (int64_t vertex = 0; vertex < vertices.size(); ++vertex) {
    vertices.rows[vertex] += first_rows[vertices.owners[vertex]];
    vertices.owners[vertex] = owners[vertices.owners[vertex]];
  }
}

}  // namespace

StoreClient::StoreClient(const v1::Peer& store, std::stop_token stop)
    : name_(store.name()),
      stop_(std::move(stop)),
      stub_(v1::GraphStoreService::NewStub(Connect(store.address()))) {}

template <typename Request, typename Response, typename Take>
void StoreClient::Read(std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(
                           grpc::ClientContext*, const Request&),
                       const Request& request, Take take) {
  StoppableCall call(stop_);
  const auto reader = ((*stub_).*method)(call.context(), request);
  for (Response response; reader->Read(&response);) take(response);
  ThrowIfFailed(reader->Finish(), name_);
}

VertexTable StoreClient::ReadVertices(const v1::LayoutKey& layout, int64_t count) {
  VertexTable vertices;
  for (auto* values : {&vertices.owners, &vertices.rows, &vertices.labels, &vertices.degrees}) {
    values->reserve(count);
  }
  vertices.splits.reserve(count);
  v1::ReadVerticesRequest request;
  *request.mutable_dataset() = layout.dataset();
  Read(&Stub::ReadVertices, request, [&](const v1::ReadVerticesResponse& response) {
    ThrowIfFailed(AppendBytes(response.labels(), vertices.labels));
    ThrowIfFailed(AppendBytes(response.splits(), vertices.splits));
    for (const int64_t degree : ValuesIn<int64_t>(response.degrees())) {
      if (degree >= std::numeric_limits<int32_t>::max()) {
        throw std::length_error("a vertex has 2^31 in-edges or more");
      }
      vertices.degrees.push_back(static_cast<int32_t>(degree));
    }
  });
  if (IsImplied(layout)) {
    vertices.owners.resize(vertices.labels.size());
    vertices.rows.resize(vertices.labels.size());
    std::iota(vertices.rows.begin(), vertices.rows.end(), 0);
    return vertices;
  }
  v1::ReadLayoutRequest layout_request;
  *layout_request.mutable_layout() = StoredKey(layout);
  Read(&Stub::ReadLayout, layout_request, [&](const v1::ReadLayoutResponse& response) {
    ThrowIfFailed(AppendBytes(response.chunk().owners(), vertices.owners));
    ThrowIfFailed(AppendBytes(response.chunk().rows(), vertices.rows));
  });
  if (!layout.slices().empty()) JoinSlices(layout, vertices);
  return vertices;
}

bool StoreClient::HasLayout(const v1::LayoutKey& layout) {
  v1::HasLayoutRequest request;
  *request.mutable_layout() = layout;
  StoppableCall call(stop_);
  SetDeadline(*call.context());
  v1::HasLayoutResponse response;
  ThrowIfFailed(stub_->HasLayout(call.context(), request, &response), name_);
  return response.stored();
}

std::vector<int32_t> StoreClient::ReadOwners(const v1::LayoutKey& stored) {
  v1::ReadLayoutRequest request;
  *request.mutable_layout() = stored;
  std::vector<int32_t> owners;
  Read(&Stub::ReadLayout, request, [&](const v1::ReadLayoutResponse& response) {
    ThrowIfFailed(AppendBytes(response.chunk().owners(), owners));
  });
  return owners;
}

std::vector<bool> StoreClient::ReadFinished(const v1::Assignment& assignment) {
  if (assignment.finished_vertices() == 0) return {};
  std::vector<bool> finished(assignment.dataset().vertex_types(0).count());
  v1::ReadFinishedRequest request;
  request.set_job_id(assignment.attempt().job_id());
  Read(&Stub::ReadFinished, request, [&](const v1::ReadFinishedResponse& response) {
    for (const int64_t vertex : ValuesIn<int64_t>(response.vertices())) finished.at(vertex) = true;
  });
  return finished;
}

std::vector<Split> StoreClient::ReadSplits(const v1::DatasetRef& dataset) {
  v1::ReadVerticesRequest request;
  *request.mutable_dataset() = dataset;
  std::vector<Split> splits;
  Read(&Stub::ReadVertices, request, [&](const v1::ReadVerticesResponse& response) {
    ThrowIfFailed(AppendBytes(response.splits(), splits));
  });
  return splits;
}

void StoreClient::ReadIds(const v1::DatasetRef& dataset,
                          const std::function<void(const v1::ValueColumn&)>& take) {
  v1::ReadIdsRequest request;
  *request.mutable_dataset() = dataset;
  Read(&Stub::ReadIds, request, [&](const v1::ReadIdsResponse& response) { take(response.ids()); });
}

std::vector<float> StoreClient::ReadLogits(const v1::Attempt& attempt, const v1::Dataset& dataset) {
  v1::ReadLogitsRequest request;
  *request.mutable_attempt() = attempt;
  *request.mutable_dataset() = dataset.ref();
  const size_t size = dataset.vertex_types(0).count() * dataset.vertex_types(0).classes_size();
  std::vector<float> logits;
  logits.reserve(size);
  Read(&Stub::ReadLogits, request, [&](const v1::ReadLogitsResponse& response) {
    ThrowIfFailed(AppendBytes(response.logits(), logits));
  });
  if (logits.size() != size) throw std::invalid_argument(attempt.job_id() + " has no predictions");
  return logits;
}

void StoreClient::ReadTopology(const v1::LayoutKey& layout, int part, bool with_weights,
                               const TakeTopology& take) {
  auto request = Selecting<v1::ReadTopologyRequest>(layout, part);
  request.set_with_weights(with_weights);
  Read(&Stub::ReadTopology, request, [&](const v1::ReadTopologyResponse& response) {
    take({ValuesIn<int64_t>(response.edge_counts()), ValuesIn<int64_t>(response.sources()),
          ValuesIn<float>(response.weights())});
  });
}

void StoreClient::ReadFeatures(
    const v1::LayoutKey& layout, int part, const VertexTable& vertices, int64_t row_bytes,
    const std::function<void(std::span<const int32_t> rows, const void* features)>& take) {
  int64_t vertex = 0;
  int64_t missing = vertices.SizeOf(part);
  std::vector<int32_t> rows;
  Read(&Stub::ReadFeatures, Selecting<v1::ReadFeaturesRequest>(layout, part),
       [&](const v1::ReadFeaturesResponse& response) {
         const int64_t count = std::min(missing, std::ssize(response.features()) / row_bytes);
         for (rows.clear(); std::ssize(rows) < count; ++vertex) {
           if (vertices.owners[vertex] == part) rows.push_back(vertices.rows[vertex]);
         }
         take(rows, response.features().data());
         missing -= count;
       });
  if (missing > 0) throw std::runtime_error(name_ + " sent too few feature rows");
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
                                          int64_t part_width)
    : name_(store.name_),
      call_(store.stop_),
      writer_(store.stub_->WriteResults(call_.context(), &response_)) {
  *request_.mutable_attempt() = assignment.attempt();
  *request_.mutable_dataset() = assignment.dataset().ref();
  request_.set_rank(assignment.rank());
  request_.set_part_width(part_width);
}

void StoreClient::ResultsWriter::AddPredictions(std::span<const int64_t> vertices,
                                                std::span<const float> logits) {
  request_.mutable_vertices()->append(AsBytes(vertices));
  request_.mutable_logits()->append(AsBytes(logits));
  if (request_.vertices().size() + request_.logits().size() >= kChunkBytes / 4) Send();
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
  StoppableCall call(stop_);
  v1::WriteCheckpointResponse response;
  const auto writer = stub_->WriteCheckpoint(call.context(), &response);
  v1::WriteCheckpointRequest request;
  *request.mutable_attempt() = attempt;
  request.set_step(step);
  for (size_t chunk = 0; chunk < ChunkCount(checkpoint); ++chunk) {
    request.set_data(ChunkOf(checkpoint, chunk));
    if (!writer->Write(request)) break;
  }
  writer->WritesDone();
  ThrowIfFailed(writer->Finish(), name_);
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
