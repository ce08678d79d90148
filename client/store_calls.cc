// Client's calls about what the store keeps: datasets, their layouts, and jobs' results.

#include <algorithm>
#include <optional>

#include "cleave/v1/catalog.grpc.pb.h"
#include "cleave/v1/graph_store.grpc.pb.h"
#include "cleave/v1/layout.grpc.pb.h"
#include "client/client.h"
#include "client/connection.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

using Catalog = v1::CatalogService::Stub;

}  // namespace

absl::StatusOr<v1::Dataset> Client::ImportDataset(const v1::ImportHeader& header,
                                                  const ChunkSource& source, bool* repeated) const {
  CLEAVE_ASSIGN_OR_RETURN(auto catalog, connection_->MakeUploadStub<Catalog>(stop_));
  StoppableContext context(stop_);
  const UploadWatchdog watchdog = connection_->Watch(context);
  v1::ImportDatasetResponse response;
  const auto stream = catalog.ImportDataset(&context, &response);
  bool closed = false;
  const auto send = [&](const v1::ImportDatasetRequest& request) {
    closed = closed || !stream->Write(request);
    return closed ? absl::AbortedError("the server closed the import") : absl::OkStatus();
  };
  v1::ImportDatasetRequest request;
  *request.mutable_header() = header;
  absl::Status sent = send(request);
  if (sent.ok()) sent = source(send);
  if (sent.ok()) {
    request.mutable_commit();
    sent = send(request);
  }
  if (!sent.ok() && !closed) {
    context.TryCancel();
    stream->Finish();
    return sent;
  }
  stream->WritesDone();
  // If the server closed the stream, its status says why.
  CLEAVE_RETURN_IF_ERROR(connection_->Explain(watchdog.Outcome(stream->Finish())));
  CLEAVE_RETURN_IF_ERROR(sent);
  if (repeated != nullptr) *repeated = response.repeated();
  return response.dataset();
}

absl::StatusOr<v1::Dataset> Client::GetDataset(const std::string& name) const {
  v1::DatasetRef latest;
  latest.set_name(name);
  return GetDataset(latest);
}

absl::StatusOr<v1::Dataset> Client::GetDataset(const v1::DatasetRef& version) const {
  v1::GetDatasetRequest request;
  *request.mutable_dataset() = version;
  CLEAVE_ASSIGN_OR_RETURN(auto response, connection_->Call(stop_, &Catalog::GetDataset, request));
  return std::move(*response.mutable_dataset());
}

absl::StatusOr<std::vector<v1::Dataset>> Client::ListDatasets() const {
  return connection_->List<v1::Dataset>(stop_, &Catalog::ListDatasets,
                                        &v1::ListDatasetsResponse::datasets);
}

v1::Dataset Client::WithStoredSize(v1::Dataset dataset) const {
  v1::ListDatasetsRequest request;
  request.set_page_token(dataset.ref().name());
  request.set_page_size(1);
  const auto page = connection_->Call(stop_, &Catalog::ListDatasets, request);
  if (page.ok() && !page->datasets().empty() &&
      page->datasets(0).ref().name() == dataset.ref().name()) {
    dataset.set_stored_bytes(page->datasets(0).stored_bytes());
    dataset.set_stored_versions(page->datasets(0).stored_versions());
  }
  return dataset;
}

absl::StatusOr<v1::CompactDatasetResponse> Client::CompactDataset(const std::string& name) const {
  v1::CompactDatasetRequest request;
  request.set_name(name);
  CLEAVE_ASSIGN_OR_RETURN(auto catalog, connection_->MakeStub<Catalog>(stop_));
  StoppableContext context(stop_);
  v1::CompactDatasetResponse response;
  CLEAVE_RETURN_IF_ERROR(
      connection_->Explain(catalog.CompactDataset(&context, request, &response)));
  return response;
}

absl::Status Client::DeleteDataset(const std::string& name) const {
  v1::DeleteDatasetRequest request;
  request.set_name(name);
  return connection_->Call(stop_, &Catalog::DeleteDataset, request).status();
}

absl::Status Client::ListIds(const v1::DatasetRef& dataset, int32_t vertex_type,
                             const std::function<void(const std::string&, bool)>& take) const {
  CLEAVE_ASSIGN_OR_RETURN(auto store, connection_->MakeStub<v1::GraphStoreService::Stub>(stop_));
  v1::ReadVerticesRequest vertices;
  *vertices.mutable_dataset() = dataset;
  vertices.set_vertex_type(vertex_type);
  std::vector<int64_t> removed;
  StoppableContext first_call(stop_);
  CLEAVE_RETURN_IF_ERROR(connection_->Drain<v1::ReadVerticesResponse>(
      first_call, *store.ReadVertices(&first_call, vertices),
      [&](const auto& piece) { return AppendBytes(piece.removed(), removed); }));

  v1::ReadIdsRequest ids;
  *ids.mutable_dataset() = dataset;
  ids.set_vertex_type(vertex_type);
  int64_t vertex = 0;
  const auto add = [&](const std::string& id) {
    take(id, std::ranges::binary_search(removed, vertex++));
  };
  StoppableContext second_call(stop_);
  return connection_->Drain<v1::ReadIdsResponse>(
      second_call, *store.ReadIds(&second_call, ids), [&](const auto& piece) {
        const v1::ValueColumn& column = piece.ids();
        if (column.kind() == v1::ValueColumn::KIND_INTEGER) {
          for (const int64_t id : ValuesIn<int64_t>(column.data())) add(absl::StrCat(id));
        }
        for (uint32_t start = 0; const uint32_t end : ValuesIn<uint32_t>(column.ends())) {
          add(column.data().substr(start, end - start));
          start = end;
        }
        return absl::OkStatus();
      });
}

absl::Status Client::ListDestinations(const v1::ListDestinationsRequest& request,
                                      const Sink<v1::ListDestinationsResponse>& sink) const {
  CLEAVE_ASSIGN_OR_RETURN(auto catalog, connection_->MakeStub<Catalog>(stop_));
  StoppableContext context(stop_);
  const auto stream = catalog.ListDestinations(&context, request);
  return connection_->Drain(context, *stream, sink);
}

absl::StatusOr<v1::LayoutReport> Client::MakeLayout(const v1::MakeLayoutRequest& request,
                                                    const Sink<v1::LayoutRows>& sink) const {
  CLEAVE_ASSIGN_OR_RETURN(auto layouts, connection_->MakeStub<v1::LayoutService::Stub>(stop_));
  StoppableContext context(stop_);
  const auto stream = layouts.MakeLayout(&context, request);
  v1::LayoutReport report;
  CLEAVE_RETURN_IF_ERROR(
      connection_->Drain<v1::MakeLayoutResponse>(context, *stream, [&](const auto& response) {
        if (response.has_report()) report = response.report();
        return response.has_rows() ? sink(response.rows()) : absl::OkStatus();
      }));
  return report;
}

absl::StatusOr<std::vector<v1::StoredResults>> Client::ListResults() const {
  return connection_->List<v1::StoredResults>(stop_, &Catalog::ListResults,
                                              &v1::ListResultsResponse::results);
}

absl::Status Client::DownloadResults(const std::string& id,
                                     const Sink<v1::DownloadResultsResponse>& sink) const {
  v1::DownloadResultsRequest request;
  request.set_job_id(id);
  CLEAVE_ASSIGN_OR_RETURN(auto catalog, connection_->MakeStub<Catalog>(stop_));
  std::optional<Catalog> store;
  if (!store_address_.empty()) store.emplace(Connect(store_address_));
  StoppableContext context(stop_);
  const auto stream = (store ? *store : catalog).DownloadResults(&context, request);
  return connection_->Drain(context, *stream, sink);
}

absl::Status Client::DeleteResults(const std::string& id) const {
  v1::DeleteResultsRequest request;
  request.set_job_id(id);
  return connection_->Call(stop_, &Catalog::DeleteResults, request).status();
}

}  // namespace cleave
