#include "graph_store/backup_service.h"

#include <deque>

#include "common/rpc/backup_stream.h"
#include "common/rpc/status.h"
#include "graph_store/remote_shards.h"

namespace cleave::store {
namespace {

class BackupAdapter final : public v1::BackupService::Service {
 public:
  BackupAdapter(Database& database, const Sharding& sharding, std::string coordinator)
      : database_(database), sharding_(sharding), coordinator_(std::move(coordinator)) {}

  grpc::Status Backup(grpc::ServerContext* context, const v1::BackupRequest*,
                      BackupWriter* writer) override {
    return ToGrpc(Send(*context, *writer));
  }

 private:
  absl::Status Send(const grpc::ServerContext& context, BackupWriter& writer) {
    const bool is_first = sharding_.shard == 0;
    std::deque<RemoteBackup> others;
    const auto fix_others = [&]() -> absl::Status {
      for (int shard = 1; is_first && shard < sharding_.shards; ++shard) {
        CLEAVE_ASSIGN_OR_RETURN(const std::string address,
                                RemoteShards(coordinator_).AddressOf(shard));
        others.emplace_back(context, address, absl::StrCat("store shard ", shard));
      }
      for (RemoteBackup& other : others) CLEAVE_RETURN_IF_ERROR(other.AwaitMoment());
      return absl::OkStatus();
    };
    CLEAVE_ASSIGN_OR_RETURN(const auto files, database_.Backup(fix_others));
    CLEAVE_RETURN_IF_ERROR(
        SendBackup(*files, is_first ? "store" : absl::StrCat("store-", sharding_.shard), writer));
    for (RemoteBackup& other : others) CLEAVE_RETURN_IF_ERROR(other.ForwardTo(writer));
    return absl::OkStatus();
  }

  Database& database_;
  const Sharding sharding_;
  const std::string coordinator_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeBackupService(Database& database, const Sharding& sharding,
                                                 const std::string& coordinator) {
  return std::make_unique<BackupAdapter>(database, sharding, coordinator);
}

}  // namespace cleave::store
