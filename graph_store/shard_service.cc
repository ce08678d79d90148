#include "graph_store/shard_service.h"

#include "cleave/v1/shard.grpc.pb.h"
#include "common/rpc/status.h"
#include "graph_store/direct_reads.h"

namespace cleave::store {
namespace {

using grpc::ServerContext;

class ShardAdapter final : public v1::ShardService::Service {
 public:
  ShardAdapter(const Database& database, RemoteShards& others, prometheus::Counter& bytes_read)
      : database_(database),
        number_(database.sharding().shard),
        own_(database.shard(number_)),
        others_(others),
        lanes_(database),
        bytes_read_(bytes_read) {}

  grpc::Status OpenRead(
      ServerContext*,
      grpc::ServerReaderWriter<v1::OpenReadResponse, v1::OpenReadRequest>* stream) override {
    if (number_ != 0) return Misdirected();
    v1::OpenReadRequest request;
    if (!stream->Read(&request)) return ToGrpc(BadInput("the stream names no read"));
    const Snapshot snapshot(database_);
    absl::StatusOr<v1::OpenReadResponse> opened = store::OpenRead(snapshot, request.read());
    if (!opened.ok()) return ToGrpc(opened.status());
    if (const absl::Status found = AddAddresses(*opened); !found.ok()) return ToGrpc(found);
    stream->Write(*opened);
    // The snapshot is held until the caller ends the call, or is lost.
    if (!opened->lanes().empty()) stream->Read(&request);
    return grpc::Status::OK;
  }

  grpc::Status ReadLane(ServerContext*, const v1::ReadLaneRequest* request,
                        grpc::ServerWriter<v1::ReadLaneResponse>* writer) override {
    if (request->shard() != number_) return Misdirected();
    return ToGrpc(lanes_.Read(*request, [&](const v1::ReadLaneResponse& message) {
      if (!writer->Write(message)) return absl::CancelledError("the receiver went away");
      bytes_read_.Increment(static_cast<double>(message.ByteSizeLong()));
      return absl::OkStatus();
    }));
  }

  grpc::Status PutBlock(ServerContext*, const v1::PutBlockRequest* request,
                        v1::PutBlockResponse*) override {
    if (request->shard() != number_) return Misdirected();
    return ToGrpc(own_.PutBlock(request->key(), request->block(), request->file_group()));
  }

  grpc::Status GetBlock(ServerContext*, const v1::GetBlockRequest* request,
                        v1::GetBlockResponse* response) override {
    if (request->shard() != number_) return Misdirected();
    absl::StatusOr<std::string> block = own_.GetBlock(request->key(), request->most_bytes());
    if (block.ok()) response->set_block(std::move(*block));
    return ToGrpc(block.status());
  }

  grpc::Status FreeBlocks(ServerContext*, const v1::FreeBlocksRequest* request,
                          v1::FreeBlocksResponse*) override {
    if (request->shard() != number_) return Misdirected();
    return ToGrpc(own_.FreeBlocks(request->prefix()));
  }

  grpc::Status ListBlocks(ServerContext*, const v1::ListBlocksRequest* request,
                          grpc::ServerWriter<v1::ListBlocksResponse>* writer) override {
    constexpr int kKeysPerMessage = 1 << 14;
    if (request->shard() != number_) return Misdirected();
    const auto keys = own_.ListBlocks(request->prefix(), request->key_bytes());
    if (!keys.ok()) return ToGrpc(keys.status());
    v1::ListBlocksResponse response;
    for (const std::string& key : *keys) {
      response.add_keys(key);
      if (response.keys_size() < kKeysPerMessage) continue;
      writer->Write(response);
      response.Clear();
    }
    writer->Write(response);
    return grpc::Status::OK;
  }

  grpc::Status IdentifyRun(ServerContext*, const v1::IdentifyRunRequest* request,
                           v1::IdentifyRunResponse* response) override {
    if (request->shard() != number_) return Misdirected();
    response->set_run(own_.IdentifyRun().value());
    return grpc::Status::OK;
  }

  grpc::Status WriteCatalog(ServerContext*, grpc::ServerReader<v1::WriteCatalogRequest>* reader,
                            v1::WriteCatalogResponse* response) override {
    v1::WriteCatalogRequest whole;
    for (v1::WriteCatalogRequest piece; reader->Read(&piece);) whole.MergeFrom(piece);
    if (whole.shard() != number_) return Misdirected();
    const absl::StatusOr<bool> applied = own_.WriteCatalog(whole.catalog());
    response->set_applied(applied.value_or(false));
    return ToGrpc(applied.status());
  }

  grpc::Status ReadCatalog(ServerContext*, const v1::ReadCatalogRequest* request,
                           grpc::ServerWriter<v1::ReadCatalogResponse>* writer) override {
    if (request->shard() != number_) return Misdirected();
    v1::CatalogCopy catalog;
    if (const absl::Status read = own_.ReadCatalog(catalog); !read.ok()) return ToGrpc(read);
    SendCatalog(catalog, v1::ReadCatalogResponse(), *writer);
    return grpc::Status::OK;
  }

 private:
  grpc::Status Misdirected() const {
    return {grpc::StatusCode::FAILED_PRECONDITION, absl::StrCat("this is shard ", number_),
            kMisdirected};
  }

  // Leaves out the shards that are not registered. Shard 0's caller knows where that is.
  absl::Status AddAddresses(v1::OpenReadResponse& opened) {
    if (opened.lanes().empty()) return absl::OkStatus();
    CLEAVE_ASSIGN_OR_RETURN(auto addresses, others_.Addresses());
    for (v1::LaneServers& lane : *opened.mutable_lanes()) {
      v1::LaneServers registered;
      for (v1::ShardAddress server : lane.servers()) {
        if (server.shard() != 0 && !addresses.contains(server.shard())) continue;
        server.set_address(addresses[server.shard()]);
        *registered.add_servers() = server;
      }
      if (registered.servers().empty()) return NotRegistered(lane.servers(0).shard());
      lane = registered;
    }
    return absl::OkStatus();
  }

  const Database& database_;
  const int number_;
  Shard& own_;
  RemoteShards& others_;
  LaneReader lanes_;
  prometheus::Counter& bytes_read_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeShardService(const Database& database, RemoteShards& others,
                                                prometheus::Counter& bytes_read) {
  return std::make_unique<ShardAdapter>(database, others, bytes_read);
}

}  // namespace cleave::store
