#include "common/rpc/store_client.h"

#include <limits>
#include <numeric>
#include <utility>

#include "common/rpc/attempt_calls.h"
#include "common/rpc/bytes.h"
#include "common/rpc/channel.h"

namespace cleave {
namespace {

using Stub = v1::GraphStoreService::Stub;

template <typename Request>
Request Selecting(const v1::LayoutKey& layout, int part) {
  Request request;
  *request.mutable_selection()->mutable_layout() = layout;
  request.mutable_selection()->set_part(part);
  return request;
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

VertexTable StoreClient::ReadVertices(const v1::LayoutKey& layout) {
  VertexTable vertices;
  v1::ReadVerticesRequest request;
  *request.mutable_dataset() = layout.dataset();
  Read(&Stub::ReadVertices, request, [&](const v1::ReadVerticesResponse& response) {
    ThrowIfFailed(AppendBytes(response.labels(), vertices.labels));
    ThrowIfFailed(AppendBytes(response.splits(), vertices.splits));
    ThrowIfFailed(AppendBytes(response.degrees(), vertices.degrees));
  });
  if (layout.parts() == 1) {
    if (std::ssize(vertices.labels) > std::numeric_limits<int32_t>::max()) {
      throw std::length_error("a part holds at most 2^31 vertices; split over more workers");
    }
    vertices.owners.resize(vertices.labels.size());
    vertices.rows.resize(vertices.labels.size());
    std::iota(vertices.rows.begin(), vertices.rows.end(), 0);
    return vertices;
  }
  v1::ReadLayoutRequest layout_request;
  *layout_request.mutable_layout() = layout;
  Read(&Stub::ReadLayout, layout_request, [&](const v1::ReadLayoutResponse& response) {
    ThrowIfFailed(AppendBytes(response.chunk().owners(), vertices.owners));
    ThrowIfFailed(AppendBytes(response.chunk().rows(), vertices.rows));
  });
  return vertices;
}

Topology StoreClient::ReadTopology(const v1::LayoutKey& layout, int part) {
  Topology topology;
  Read(&Stub::ReadTopology, Selecting<v1::ReadTopologyRequest>(layout, part),
       [&](const v1::ReadTopologyResponse& response) {
         ThrowIfFailed(AppendBytes(response.edge_counts(), topology.offsets));
         ThrowIfFailed(AppendBytes(response.sources(), topology.sources));
       });
  std::partial_sum(topology.offsets.begin(), topology.offsets.end(), topology.offsets.begin());
  return topology;
}

void StoreClient::ReadFeatures(const v1::LayoutKey& layout, int part, const VertexTable& vertices,
                               int64_t width, Array<float>& features) {
  std::vector<int32_t> rows;  // In the order in which they come.
  for (int64_t vertex = 0; vertex < vertices.size(); ++vertex) {
    if (vertices.owners[vertex] == part) rows.push_back(vertices.rows[vertex]);
  }
  float* data = features.Resize(std::ssize(rows) * width);
  const size_t row_bytes = width * sizeof(float);
  size_t next = 0;
  Read(&Stub::ReadFeatures, Selecting<v1::ReadFeaturesRequest>(layout, part),
       [&](const v1::ReadFeaturesResponse& response) {
         const char* from = response.features().data();
         const size_t end = std::min(rows.size(), next + response.features().size() / row_bytes);
         // Rows that follow each other go to a GPU in one copy.
         while (next < end) {
           size_t run = 1;
           while (next + run < end && rows[next + run] == rows[next + run - 1] + 1) ++run;
           features.memory().CopyIn(data + rows[next] * width, from, run * row_bytes);
           from += run * row_bytes;
           next += run;
         }
       });
  if (next != rows.size()) throw std::runtime_error(name_ + " sent too few feature rows");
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

void StoreClient::WriteResults(const v1::Assignment& assignment, const Results& results) {
  StoppableCall call(stop_);
  v1::WriteResultsResponse response;
  const auto writer = stub_->WriteResults(call.context(), &response);
  v1::WriteResultsRequest request;
  *request.mutable_attempt() = assignment.attempt();
  *request.mutable_dataset() = assignment.dataset().ref();
  request.set_rank(assignment.rank());

  const size_t classes = assignment.dataset().vertex_types(0).classes_size();
  const size_t chunk_rows = kChunkBytes / (classes * sizeof(float) + sizeof(int64_t)) + 1;
  const size_t chunks = std::max({ChunkCount(results.model), ChunkCount(results.report),
                                  results.vertices.size() / chunk_rows + 1});
  for (size_t chunk = 0; chunk < chunks; ++chunk) {
    const size_t first = std::min(results.vertices.size(), chunk * chunk_rows);
    const size_t count = std::min(results.vertices.size() - first, chunk_rows);
    request.set_model(ChunkOf(results.model, chunk));
    request.set_report(ChunkOf(results.report, chunk));
    request.set_vertices(AsBytes(results.vertices.subspan(first, count)));
    request.set_logits(AsBytes(results.logits.subspan(first * classes, count * classes)));
    if (!writer->Write(request)) break;
  }
  writer->WritesDone();
  ThrowIfFailed(writer->Finish(), name_);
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
