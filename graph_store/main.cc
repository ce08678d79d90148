#include <grpcpp/impl/service_type.h>
#include <malloc.h>

#include <thread>

#include "common/graph/waiting.h"
#include "common/rpc/daemon.h"
#include "common/rpc/exit.h"
#include "common/rpc/metrics.h"
#include "graph_store/backup_service.h"
#include "graph_store/database.h"
#include "graph_store/preview_service.h"
#include "graph_store/services.h"
#include "graph_store/shard_service.h"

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

// Frees deleted objects' blocks on the other shards, and keeps trying while a shard is down.
void SweepShards(const std::stop_token& stop, Database& database) {
  while (SleepUnlessStopped(std::chrono::seconds(1), stop))
    database.FreeOnOtherShards().IgnoreError();
}

// By default, glibc's malloc keeps freed memory in an arena for each thread, even arrays of 32 MiB,
// so the process would outgrow its budgets. Messages and blocks still come from the heap.
void ReturnFreedMemory() {
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 3 * kChunkBytes / 2);
  constexpr int kKeptFreeBytes = 8 * kChunkBytes;
  mallopt(M_TRIM_THRESHOLD, kKeptFreeBytes);
}

int ServeStore(Daemon& daemon) {
  const DaemonFlags& flags = daemon.flags();
  const auto others = ConnectToShards(flags.coordinator);
  const Sharding sharding{flags.shard, flags.shards, others.get()};
  const auto opened = Database::Open(daemon.DataDirectory(), sharding);
  if (!opened.ok()) return daemon.Fail(opened.status());
  Database& database = **opened;
  AddDiskGauges(daemon, database);
  const std::vector<Registration> role = {{.role = v1::ROLE_STORE}};
  const auto backups = MakeBackupService(database, sharding, flags.coordinator);
  if (flags.shard > 0) {
    const auto service = MakeShardService(flags.shard, database.held_blocks());
    return daemon.Serve({service.get(), backups.get()}, role);
  }
  std::jthread sweeper;
  if (flags.shards > 1) sweeper = std::jthread(SweepShards, std::ref(database));
  Services services(database, daemon.metrics());
  std::vector<grpc::Service*> served = services.all();
  const auto previews = MakePreviewService(database);
  served.push_back(backups.get());
  served.push_back(previews.get());
  return daemon.Serve(served, role);
}

int Main(int argc, char** argv) {
  ReturnFreedMemory();
  Daemon daemon(ParseDaemonFlags(Program::kStore, argc, argv));
  return ServeStore(daemon);
}

}  // namespace
}  // namespace cleave::store

int main(int argc, char** argv) { cleave::Exit(cleave::store::Main(argc, argv)); }
