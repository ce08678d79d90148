#include <grpcpp/impl/service_type.h>
#include <malloc.h>

#include <optional>
#include <thread>

#include "common/rpc/daemon.h"
#include "common/rpc/exit.h"
#include "common/rpc/metrics.h"
#include "graph_store/backup_service.h"
#include "graph_store/database.h"
#include "graph_store/preview_service.h"
#include "graph_store/services.h"
#include "graph_store/shard_service.h"
#include "graph_store/upkeep.h"

namespace cleave::store {
namespace {

void AddDiskGauges(Daemon& daemon, const Database& database) {
  prometheus::Registry& metrics = daemon.metrics();
  auto& sizes = AddGauges(metrics, "cleave_store_rocksdb_bytes", "What RocksDB holds, by kind.");
  auto& free = AddGauge(metrics, "cleave_store_disk_free_bytes", "Room on the store's disk.");
  auto& size = AddGauge(metrics, "cleave_store_disk_size_bytes", "Size of the store's disk.");
  daemon.OnScrape([&] {
    for (const auto& [kind, bytes] : database.Sizes()) sizes.Add({{"kind", kind}}).Set(bytes);
    std::error_code unknown;
    const auto disk = std::filesystem::space(daemon.DataDirectory(), unknown);
    if (unknown) return;
    free.Set(disk.available);
    size.Set(disk.capacity);
  });
}

// By default, glibc's malloc keeps freed memory in an arena for each thread, even arrays of 32 MiB,
// so the process would outgrow its budgets. Messages and blocks still come from the heap.
void ReturnFreedMemory() {
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 3 * kChunkBytes / 2);
  constexpr int kKeptFreeBytes = 8 * kChunkBytes;
  mallopt(M_TRIM_THRESHOLD, kKeptFreeBytes);
}

// Shard 0 has the catalog, and so serves everything else too.
int ServeFirstShard(Daemon& daemon, Database& database, std::vector<grpc::Service*> served) {
  std::optional<Repairs> repairs;
  if (database.sharding().copies > 1) repairs.emplace(database);
  auto& incomplete = AddGauge(daemon.metrics(), "cleave_store_incomplete_shards",
                              "With two copies, the shards that are away or lack blocks.");
  daemon.OnScrape([&] { incomplete.Set(repairs ? repairs->incomplete_shards() : 0); });
  std::jthread tender;
  if (database.sharding().shards > 1) {
    tender = std::jthread(TendShards, std::cref(daemon), std::ref(database),
                          repairs ? &*repairs : nullptr);
  }
  Services services(database, daemon.metrics());
  const auto previews = MakePreviewService(database);
  for (grpc::Service* service : services.all()) served.push_back(service);
  served.push_back(previews.get());
  return daemon.Serve(served, {{.role = v1::ROLE_STORE}});
}

int ServeStore(Daemon& daemon) {
  const DaemonFlags& flags = daemon.flags();
  RemoteShards others(flags.coordinator);
  const Sharding sharding{flags.shard, flags.shards, std::bind_front(&RemoteShards::At, &others),
                          flags.copies};
  const auto opened = OpenWhenReady(daemon, sharding);
  if (absl::IsCancelled(opened.status())) return 0;
  if (!opened.ok()) return daemon.Fail(opened.status());
  Database& database = **opened;
  AddDiskGauges(daemon, database);
  std::jthread watcher;
  if (flags.copies > 1) watcher = std::jthread(ExitIfFolderGoes, std::cref(daemon));
  const auto backups = MakeBackupService(database, sharding, flags.coordinator);
  const auto blocks = MakeShardService(database, others, ReadBytesCounter(daemon.metrics()));
  const std::vector<grpc::Service*> served = {blocks.get(), backups.get()};
  if (flags.shard == 0) return ServeFirstShard(daemon, database, served);
  return daemon.Serve(served, {{.role = v1::ROLE_STORE}});
}

int Main(int argc, char** argv) {
  ReturnFreedMemory();
  Daemon daemon(ParseDaemonFlags(Program::kStore, argc, argv));
  return ServeStore(daemon);
}

}  // namespace
}  // namespace cleave::store

int main(int argc, char** argv) { cleave::Exit(cleave::store::Main(argc, argv)); }
