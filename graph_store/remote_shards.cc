#include "graph_store/remote_shards.h"

#include "absl/functional/function_ref.h"
#include "cleave/v1/membership.grpc.pb.h"
#include "cleave/v1/shard.grpc.pb.h"
#include "common/rpc/channel.h"
#include "common/rpc/status.h"

namespace cleave::store {
namespace {

// A whole catalog may be large. Keepalive pings tell of a frozen shard long before this.
constexpr std::chrono::minutes kCatalogDeadline{10};
// Every reader of the catalog waits for a change to be copied. One that is missed is repaired.
constexpr std::chrono::seconds kChangeDeadline{4};

class RemoteShard final : public Shard {
 public:
  RemoteShard(int number, const RemoteShards& directory) : number_(number), directory_(directory) {}

  absl::Status PutBlock(std::string_view key, std::string_view block,
                        std::string_view file_group) override {
    auto request = Addressed<v1::PutBlockRequest>();
    request.set_key(key);
    request.set_block(block);
    request.set_file_group(file_group);
    return Ask(&Stub::PutBlock, request).status();
  }

  absl::StatusOr<std::string> GetBlock(std::string_view key, int64_t most_bytes) override {
    auto request = Addressed<v1::GetBlockRequest>();
    request.set_key(key);
    request.set_most_bytes(most_bytes);
    CLEAVE_ASSIGN_OR_RETURN(auto response, Ask(&Stub::GetBlock, request));
    return std::move(*response.mutable_block());
  }

  absl::Status FreeBlocks(std::string_view prefix) override {
    auto request = Addressed<v1::FreeBlocksRequest>();
    request.set_prefix(prefix);
    return Ask(&Stub::FreeBlocks, request).status();
  }

  absl::StatusOr<std::vector<std::string>> ListBlocks(std::string_view prefix,
                                                      size_t key_bytes) override {
    auto request = Addressed<v1::ListBlocksRequest>();
    request.set_prefix(prefix);
    request.set_key_bytes(static_cast<int32_t>(key_bytes));
    std::vector<std::string> keys;
    CLEAVE_RETURN_IF_ERROR(Call([&](Stub& stub, grpc::ClientContext& context) {
      keys.clear();
      const auto reader = stub.ListBlocks(&context, request);
      for (v1::ListBlocksResponse response; reader->Read(&response);) {
        keys.insert(keys.end(), response.keys().begin(), response.keys().end());
      }
      return reader->Finish();
    }));
    return keys;
  }

  absl::StatusOr<uint64_t> IdentifyRun() override {
    CLEAVE_ASSIGN_OR_RETURN(const auto response,
                            Ask(&Stub::IdentifyRun, Addressed<v1::IdentifyRunRequest>()));
    return response.run();
  }

  absl::StatusOr<bool> WriteCatalog(const v1::CatalogCopy& catalog) override {
    v1::WriteCatalogResponse response;
    CLEAVE_RETURN_IF_ERROR(Call([&](Stub& stub, grpc::ClientContext& context) {
      SetDeadline(context, catalog.whole() ? kCatalogDeadline : kChangeDeadline);
      const auto writer = stub.WriteCatalog(&context, &response);
      SendCatalog(catalog, Addressed<v1::WriteCatalogRequest>(), *writer);
      writer->WritesDone();
      return writer->Finish();
    }));
    return response.applied();
  }

  absl::Status ReadCatalog(v1::CatalogCopy& catalog) override {
    return Call([&](Stub& stub, grpc::ClientContext& context) {
      catalog.Clear();
      SetDeadline(context, kCatalogDeadline);
      const auto reader = stub.ReadCatalog(&context, Addressed<v1::ReadCatalogRequest>());
      for (v1::ReadCatalogResponse piece; reader->Read(&piece);) catalog.MergeFrom(piece.catalog());
      return reader->Finish();
    });
  }

 private:
  using Stub = v1::ShardService::Stub;

  template <typename Request>
  Request Addressed() const {
    Request request;
    request.set_shard(number_);
    return request;
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Ask(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                            Response*),
                               const Request& request) {
    Response response;
    CLEAVE_RETURN_IF_ERROR(Call([&](Stub& stub, grpc::ClientContext& context) {
      return (stub.*method)(&context, request, &response);
    }));
    return response;
  }

  // A shard may have moved since its address was learnt, so a call that misses is made once more.
  absl::Status Call(absl::FunctionRef<grpc::Status(Stub&, grpc::ClientContext&)> call) {
    const std::string name = absl::StrCat("store shard ", number_);
    grpc::Status answer;
    for (int tries = 0; tries < 2; ++tries) {
      CLEAVE_ASSIGN_OR_RETURN(const std::shared_ptr<Stub> stub, Locate());
      grpc::ClientContext context;
      SetDeadline(context);
      answer = call(*stub, context);
      if (!Missed(answer)) return Annotate(FromGrpc(answer), name);
      const std::scoped_lock lock(mutex_);
      if (stub_ == stub) stub_.reset();
    }
    return absl::UnavailableError(absl::StrCat(name, " is unavailable: ", answer.error_message()));
  }

  static bool Missed(const grpc::Status& answer) {
    switch (answer.error_code()) {
      case grpc::OK:
      case grpc::RESOURCE_EXHAUSTED:
      case grpc::DATA_LOSS:
      case grpc::INTERNAL:
        return false;
      case grpc::FAILED_PRECONDITION:
        return answer.error_details() == kMisdirected;
      default:
        return true;
    }
  }

  absl::StatusOr<std::shared_ptr<Stub>> Locate() {
    std::unique_lock lock(mutex_);
    if (stub_ != nullptr) return stub_;
    lock.unlock();
    CLEAVE_ASSIGN_OR_RETURN(const std::string address, directory_.AddressOf(number_));
    lock.lock();
    return stub_ = std::make_shared<Stub>(Connect(address));
  }

  const int number_;
  const RemoteShards& directory_;
  std::mutex mutex_;
  std::shared_ptr<Stub> stub_;  // Null until the shard is found, and again after a miss.
};

}  // namespace

absl::Status NotRegistered(int shard) {
  return absl::UnavailableError(absl::StrCat("store shard ", shard, " is not registered"));
}

Shard& RemoteShards::At(int shard) {
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Shard>& remote = shards_[shard];
  if (remote == nullptr) remote = std::make_unique<RemoteShard>(shard, *this);
  return *remote;
}

absl::StatusOr<std::map<int, std::string>> RemoteShards::Addresses() const {
  grpc::ClientContext context;
  SetDeadline(context);
  v1::ListDaemonsResponse listed;
  // On a new channel, which no back-off from an earlier failure can hold up.
  const grpc::Status status =
      v1::MembershipService::Stub(Connect(coordinator_)).ListDaemons(&context, {}, &listed);
  if (!status.ok()) return absl::UnavailableError("the coordinator: " + status.error_message());
  std::map<int, std::string> addresses;
  for (const v1::Daemon& daemon : listed.daemons()) {
    if (daemon.role() == v1::ROLE_STORE) addresses[daemon.shard()] = daemon.address();
  }
  return addresses;
}

absl::StatusOr<std::string> RemoteShards::AddressOf(int shard) const {
  CLEAVE_ASSIGN_OR_RETURN(const auto addresses, Addresses());
  const auto found = addresses.find(shard);
  if (found == addresses.end()) return NotRegistered(shard);
  return found->second;
}

}  // namespace cleave::store
