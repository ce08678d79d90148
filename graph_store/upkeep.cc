#include "graph_store/upkeep.h"

#include <csignal>
#include <utility>

#include "absl/log/log.h"
#include "common/graph/waiting.h"
#include "common/rpc/exit.h"

namespace cleave::store {
namespace {

constexpr std::chrono::milliseconds kUpkeepInterval{1000};
constexpr std::chrono::minutes kCatalogWait{10};

// Daemon blocks these signals, and takes them only once it serves.
bool IsToldToStopSoon() {
  constexpr timespec kPause{.tv_sec = 0, .tv_nsec = 250'000'000};
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return sigtimedwait(&signals, nullptr, &kPause) > 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> OpenWhenReady(const Daemon& daemon,
                                                        const Sharding& sharding) {
  const auto deadline = std::chrono::steady_clock::now() + kCatalogWait;
  for (bool is_first = true;; is_first = false) {
    auto opened = Database::Open(daemon.DataDirectory(), sharding);
    if (sharding.copies == 1 || !absl::IsUnavailable(opened.status()) ||
        std::chrono::steady_clock::now() > deadline) {
      return opened;
    }
    LOG_IF(INFO, is_first) << "waiting for shard 1: " << opened.status().message();
    if (IsToldToStopSoon()) return absl::CancelledError("it was told to stop");
  }
}

void TendShards(const std::stop_token& stop, const Daemon& daemon, Database& database,
                Repairs* repairs) {
  absl::StatusCode earlier = absl::StatusCode::kOk;
  do {
    const absl::Status repaired = repairs != nullptr ? repairs->Run(stop) : absl::OkStatus();
    if (absl::IsFailedPrecondition(repaired)) Exit(daemon.Fail(repaired));
    const bool is_news = std::exchange(earlier, repaired.code()) != repaired.code();
    LOG_IF(WARNING, is_news && !repaired.ok())
        << "some blocks have only one copy for now: " << repaired.message();
    if (repairs == nullptr || repairs->catalog_accepted())
      database.FreeOnOtherShards().IgnoreError();
  } while (SleepUnlessStopped(kUpkeepInterval, stop));
}

void ExitIfFolderGoes(const std::stop_token& stop, const Daemon& daemon) {
  const std::filesystem::path folder = daemon.DataDirectory();
  while (SleepUnlessStopped(kUpkeepInterval, stop)) {
    std::error_code unknown;
    if (std::filesystem::exists(folder / "LOCK", unknown) || unknown) continue;
    Exit(daemon.Fail(absl::DataLossError(absl::StrCat(
        "data folder ", folder.string(),
        " has been deleted; start this shard on an empty folder, and it will be refilled"))));
  }
}

}  // namespace cleave::store
