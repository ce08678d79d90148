#include "common/rpc/daemon_flags.h"

#include <CLI/CLI.hpp>
#include <array>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "common/device/device_flag.h"
#include "common/rpc/channel.h"

namespace cleave {
namespace {

constexpr int kMaxShards = 64;
constexpr int kMaxPort = 65535;
constexpr int kMaxThreadsFlag = 4096;
constexpr int kMaxQueueLimit = 1'000'000;

struct Description {
  const char* role;
  const char* summary;
};

// In the order of Program.
constexpr std::array<Description, 4> kDescriptions = {{
    {"coordinator", "Queues jobs and hands their partitions to workers."},
    {"store", "Keeps datasets, layouts, checkpoints and results."},
    {"sampler", "Builds mini-batch fragments for the worker of the same --pair."},
    {"worker", "Trains one partition of a job."},
}};

std::string CheckAddress(const std::string& address) {
  const size_t colon = address.rfind(':');
  int port = -1;
  const bool valid = colon != std::string::npos && colon > 0 &&
                     absl::SimpleAtoi(address.substr(colon + 1), &port) && port >= 0 &&
                     port <= kMaxPort;
  return valid ? "" : "'" + address + "' is not HOST:PORT";
}

void AddAddressFlags(Program program, CLI::App& app, DaemonFlags& flags) {
  app.add_option("--listen", flags.listen, "Where to serve gRPC; port 0 takes a free one")
      ->check(CheckAddress);
  app.add_option("--metrics", flags.metrics, "Where to serve Prometheus metrics, or 'off'")
      ->check([](const std::string& value) { return value == "off" ? "" : CheckAddress(value); });
  app.add_option("--health", flags.health,
                 "Where to serve only gRPC health, without TLS, for probes")
      ->check(CheckAddress);
  if (program != Program::kCoordinator) {
    flags.coordinator = kDefaultCoordinatorAddress;
    app.add_option("--coordinator", flags.coordinator, "The coordinator to register with")
        ->check(CheckAddress);
    app.add_option("--advertise", flags.advertise,
                   "The host that other daemons dial, if not that of --listen");
    app.add_option("--name", flags.name, "What to call this daemon in errors");
  }
}

void AddComputeFlags(Program program, CLI::App& app, DaemonFlags& flags) {
  app.add_option("--device", flags.device,
                 "auto (a GPU if there is one), cpu, cuda[:N] or sycl[:N]")
      ->envname("CLEAVE_DEVICE")
      ->check(CheckDevice);
  app.add_option("--threads", flags.threads, "CPU threads; 0 takes one for each core")
      ->check(CLI::Range(0, kMaxThreadsFlag));
  app.add_option("--pair", flags.pair, "A worker and a sampler of the same pair belong together");
  if (program == Program::kWorker) {
    app.add_flag("--with-sampler", flags.with_sampler, "Host this worker's sampler too");
    app.add_flag("--serve-only", flags.serve_only, "Only answer predictions, and take no job");
    app.add_option("--allow-module", flags.python.allowed_modules,
                   "A Python package, or one MODULE:NAME, that jobs may use as a layer")
        ->envname("CLEAVE_ALLOW_MODULES")
        ->delimiter(',');
    app.add_option("--module-path", flags.python.module_paths,
                   "A folder in which to look for those")
        ->envname("CLEAVE_MODULE_PATH");
    app.add_option("--python", flags.python.program,
                   "The Python that runs them; by default python3")
        ->envname("CLEAVE_PYTHON");
  }
  app.callback([&flags, program] {
    if (flags.pair.empty() && !flags.with_sampler) {
      throw CLI::RequiredError(program == Program::kWorker ? "--pair or --with-sampler" : "--pair");
    }
  });
}

void AddQueueFlags(CLI::App& app, QueueLimits& limits) {
  const auto add = [&](const char* name, int& value, const char* help) {
    app.add_option(name, value, help)->check(CLI::Range(0, kMaxQueueLimit));
  };
  add("--replacement-wait", limits.replacement_wait_seconds,
      "Seconds that a job waits for a lost worker before it goes on with fewer");
  add("--recovery-limit", limits.recovery_limit_seconds,
      "Seconds that it waits for a store or for parallel.min_workers before it fails");
  add("--regrow-wait", limits.regrow_wait_seconds,
      "Seconds that a worker must be back before a job on fewer restarts to take it");
  add("--max-retries", limits.max_retries, "Retries in a row without a new checkpoint");
  add("--max-queued", limits.max_queued, "Jobs that may wait in the queue");
}

void AddShardFlags(CLI::App& app, DaemonFlags& flags) {
  app.add_option("--shard", flags.shard, "Which shard this is, from 0")
      ->check(CLI::Range(0, kMaxShards - 1));
  app.add_option("--shards", flags.shards, "How many shards the store has")
      ->check(CLI::Range(1, kMaxShards));
  app.add_option("--copies", flags.copies, "With 2, losing one shard's folder loses nothing")
      ->check(CLI::Range(1, 2));
  app.callback([&flags] {
    if (flags.copies > flags.shards) throw CLI::ValidationError("--copies 2 needs two --shards");
    if (flags.shard >= flags.shards) throw CLI::ValidationError("--shard must be below --shards");
  });
}

void AddSecurityFlags(CLI::App& app, DaemonFlags& flags) {
  for (const SecurityFlag& flag : kSecurityFlags) {
    app.add_option(flag.name, flags.security.*flag.field, flag.help)->envname(flag.variable);
  }
  app.add_flag("--insecure", flags.insecure, "Listen beyond loopback without TLS and a token");
}

}  // namespace

DaemonFlags ParseDaemonFlags(Program program, int argc, char** argv) {
  const Description& description = kDescriptions[static_cast<size_t>(program)];
  DaemonFlags flags;
  flags.role = description.role;
  flags.listen = program == Program::kCoordinator ? kDefaultCoordinatorAddress : "127.0.0.1:0";

  CLI::App app(description.summary, "cleave serve " + flags.role);
  app.option_defaults()->always_capture_default();
  AddAddressFlags(program, app, flags);
  if (program == Program::kCoordinator || program == Program::kStore) {
    app.add_option("--data", flags.data,
                   "The folder of its database; by default $CLEAVE_HOME/" + flags.role);
  } else {
    AddComputeFlags(program, app, flags);
  }
  if (program == Program::kCoordinator) AddQueueFlags(app, flags.limits);
  if (program == Program::kStore) AddShardFlags(app, flags);
  AddSecurityFlags(app, flags);
  app.add_flag("--private", flags.limits.is_private)->group("");
  app.add_flag("--quiet", flags.quiet, "Log only errors");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 2);
  }
  return flags;
}

}  // namespace cleave
