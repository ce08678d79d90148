#include "common/rpc/daemon.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <iostream>
#include <list>
#include <thread>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log.h"
#include "absl/random/random.h"
#include "common/home.h"
#include "common/rpc/address.h"
#include "common/rpc/bytes.h"
#include "common/rpc/channel.h"
#include "common/rpc/daemon_metrics.h"
#include "common/rpc/device_watch.h"
#include "common/rpc/dial.h"
#include "common/rpc/exit.h"
#include "common/rpc/lease.h"
#include "common/rpc/metrics.h"
#include "common/status.h"
#include "grpc/health/v1/health.pb.h"

namespace cleave {
namespace {

// How long a daemon that is told to stop waits for its jobs to checkpoint.
constexpr std::chrono::seconds kDrainLimit{20};
// The process exits this long after the signal, whatever it is doing. A call that is deep in a
// computation cannot be interrupted, and nothing acknowledged is lost by not waiting for it.
constexpr unsigned kShutdownLimitSeconds = 24;

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

absl::Status Secure(const DaemonFlags& flags) {
  CLEAVE_RETURN_IF_ERROR(UseSecurity(flags.security, /*serves=*/true));
  if (flags.insecure || ServesWithTlsAndToken() || IsLoopback(HostOf(flags.listen)))
    return absl::OkStatus();
  return BadInput(flags.listen,
                  " is not a loopback address; give --tls-cert, --tls-key, --tls-ca and "
                  "--token-file, or --insecure to let anyone who can reach it use the cluster");
}

// Runs the OnScrape callbacks before each scrape.
class RefreshedRegistry final : public prometheus::Collectable {
 public:
  RefreshedRegistry(const prometheus::Registry& registry,
                    const std::vector<std::function<void()>>& refreshers)
      : registry_(registry), refreshers_(refreshers) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    for (const auto& refresh : refreshers_) refresh();
    return registry_.Collect();
  }

 private:
  const prometheus::Registry& registry_;
  const std::vector<std::function<void()>>& refreshers_;
};

// A connection has a thread to itself until it has sent its request, so there are many threads,
// and a connection that stays idle soon loses its own.
std::unique_ptr<prometheus::Exposer> StartMetricsServer(const std::string& address) {
  return std::make_unique<prometheus::Exposer>(std::vector<std::string>{
      "listening_ports", address, "num_threads", "16", "request_timeout_ms", "1000"});
}

// The coordinator's clients may be downloading over a slow link. It can afford to wait for them,
// because leases tell it of frozen daemons, and TCP's own timeout of hosts that are gone.
int PingTimeoutMs(const DaemonFlags& flags) {
  return flags.role == "coordinator" ? kSlowLinkPingTimeoutMs : kKeepaliveTimeoutMs;
}

// A kubelet's probe has neither TLS nor the token.
std::unique_ptr<grpc::Server> StartHealthServer(const std::string& address, int& port) {
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  return builder.BuildAndStart();
}

std::unique_ptr<grpc::Server> StartServer(const DaemonFlags& flags,
                                          const std::vector<grpc::Service*>& services,
                                          prometheus::Registry& metrics, DeviceWatch* device_watch,
                                          int& port) {
  grpc::EnableDefaultHealthCheckService(true);
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.AddListeningPort(flags.listen, ServeCredentials(), &port);
  std::vector<decltype(CountCalls(metrics))> interceptors;
  if (device_watch != nullptr) interceptors.push_back(device_watch->ExplainFailedCalls());
  interceptors.push_back(CountCalls(metrics));
  builder.experimental().SetInterceptorCreators(std::move(interceptors));
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // Otherwise a second daemon would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveIntervalMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveTimeoutMs);
  builder.AddChannelArgument("grpc.http2.ping_timeout_ms", PingTimeoutMs(flags));
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  // Left to itself, gRPC widens a stream's window until a slow reader holds 100 MiB and more.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kStreamWindowBytes);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, int{kChunkBytes});
  for (grpc::Service* service : services) builder.RegisterService(service);
  return builder.BuildAndStart();
}

// Lets the running calls fail first, since they tell the coordinator why. It neither drains nor
// releases its leases: the coordinator must count this as a death, or a job that crashes GPUs would
// go through every worker.
void ExitIfDeviceFails(const std::stop_token& stop, DeviceWatch& watch, const Daemon& daemon,
                       grpc::Server& server) {
  constexpr std::chrono::seconds kTimeToReport{1};
  constexpr unsigned kExitLimitSeconds = 5;  // A call may be stuck in the driver.
  const absl::Status failure = watch.AwaitFailure(stop);
  if (failure.ok()) return;
  const int status = daemon.Fail(failure);
  std::signal(SIGALRM, [](int) { _exit(EXIT_FAILURE); });
  alarm(kExitLimitSeconds);
  server.Shutdown(std::chrono::system_clock::now() + kTimeToReport);
  Exit(status);
}

// Tells a restarted daemon from its predecessor at the same address.
std::string NewInstanceId() {
  absl::BitGen random;
  return absl::StrCat(absl::Hex(absl::Uniform<uint64_t>(random)));
}

void AnnounceListening(const std::string& role, const v1::Daemon& process,
                       const std::string& health) {
  LOG(INFO) << role << " is listening on " << process.address();
  std::cout << R"({"address": ")" << process.address() << R"(", "metrics": ")"
            << process.metrics_address() << R"(", "health": ")" << health << "\"}\n"
            << std::flush;
}

}  // namespace

Daemon::Daemon(DaemonFlags flags)
    : flags_(std::move(flags)), metrics_(std::make_shared<prometheus::Registry>()) {
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  absl::InitializeLog();
  absl::SetStderrThreshold(flags_.quiet ? absl::LogSeverityAtLeast::kError
                                        : absl::LogSeverityAtLeast::kInfo);
  AddGauges(*metrics_, "cleave_daemon_info", "Always 1; the label says which daemon this is.")
      .Add({{"role", flags_.role}})
      .Set(1);
  OnScrape(AddProcessGauges(*metrics_));
  if (const absl::Status secured = Secure(flags_); !secured.ok()) std::exit(Fail(secured));
}

std::filesystem::path Daemon::DataDirectory() const {
  return flags_.data.empty() ? CleaveHome() / flags_.role : std::filesystem::path(flags_.data);
}

std::string Daemon::AdvertisedHost() const {
  if (!flags_.advertise.empty()) return flags_.advertise;
  std::string host = HostOf(flags_.listen);
  if (!IsWildcard(host)) return host;
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, HOST_NAME_MAX);
  return name;
}

void Daemon::WatchDevice(std::string name, std::function<std::string()> fatal_error) {
  device_watch_ = std::make_shared<DeviceWatch>(std::move(name), std::move(fatal_error));
}

int Daemon::Fail(const absl::Status& status) const {
  std::cerr << "cleave serve " << flags_.role << ": " << status.message() << '\n';
  return absl::IsInvalidArgument(status) ? 2 : 1;
}

v1::Daemon Daemon::Describe(const Registration& registration, v1::Daemon process) const {
  process.set_role(registration.role);
  process.MergeFrom(registration.device);
  if (!flags_.name.empty()) {
    process.set_name(flags_.name);
  } else if (flags_.shard > 0) {
    process.set_name(absl::StrCat(flags_.role, "-", flags_.shard));
  } else {
    // A hosted sampler goes by its worker's name: they fail together.
    process.set_name(flags_.pair.empty() ? flags_.role : flags_.role + "-" + flags_.pair);
  }
  if (registration.role != v1::ROLE_STORE) {
    process.set_pair(flags_.pair.empty() ? process.address() : flags_.pair);
  } else {
    process.set_shard(flags_.shard);
    process.set_shards(flags_.shards);
    process.set_copies(flags_.copies);
  }
  return process;
}

void Daemon::StayRegistered(const std::vector<Registration>& registrations,
                            const v1::Daemon& process) {
  std::list<Lease> leases;
  for (const Registration& registration : registrations) {
    leases.emplace_back(flags_.coordinator, Describe(registration, process));
  }
  const sigset_t signals = StopSignals();
  int received = 0;
  sigwait(&signals, &received);

  std::signal(SIGALRM, [](int) { _exit(0); });
  alarm(kShutdownLimitSeconds);
  const auto deadline = std::chrono::steady_clock::now() + kDrainLimit;
  for (Lease& lease : leases) lease.Drain();
  for (Lease& lease : leases) lease.AwaitDrained(deadline);
  if (drain_) drain_();
}

int Daemon::Serve(const std::vector<grpc::Service*>& services,
                  const std::vector<Registration>& registrations) {
  v1::Daemon process;
  const auto scraped = std::make_shared<RefreshedRegistry>(*metrics_, refreshers_);
  std::unique_ptr<prometheus::Exposer> exposer;
  if (flags_.metrics != "off") {
    try {
      exposer = StartMetricsServer(flags_.metrics);
    } catch (const std::exception&) {
      return Fail(absl::UnavailableError("cannot serve metrics on " + flags_.metrics));
    }
    exposer->RegisterCollectable(scraped);
    process.set_metrics_address(
        absl::StrCat(HostOf(flags_.metrics), ":", exposer->GetListeningPorts().front()));
  }
  int port = 0;
  const auto server = StartServer(flags_, services, *metrics_, device_watch_.get(), port);
  if (server == nullptr) {
    return Fail(absl::UnavailableError(absl::StrCat(
        "cannot listen on ", flags_.listen, DialsWithTls() ? ", or TLS refuses --tls-cert" : "")));
  }
  std::unique_ptr<grpc::Server> health_server;
  std::string health;
  if (!flags_.health.empty()) {
    int health_port = 0;
    health_server = StartHealthServer(flags_.health, health_port);
    if (health_server == nullptr)
      return Fail(absl::UnavailableError("cannot listen on " + flags_.health));
    health = absl::StrCat(HostOf(flags_.health), ":", health_port);
  }

  process.set_instance(NewInstanceId());
  process.set_address(absl::StrCat(AdvertisedHost(), ":", port));
  process.set_pid(getpid());
  AnnounceListening(flags_.role, process, health);
  std::jthread device_watcher;
  if (device_watch_ != nullptr) {
    device_watcher = std::jthread(ExitIfDeviceFails, std::ref(*device_watch_), std::cref(*this),
                                  std::ref(*server));
  }
  StayRegistered(registrations, process);
  if (health_server != nullptr) health_server->Shutdown(std::chrono::system_clock::now());
  server->Shutdown(std::chrono::system_clock::now());
  return 0;
}

}  // namespace cleave
