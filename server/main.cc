#include <grpcpp/impl/service_type.h>

#include "common/rpc/daemon.h"
#include "common/rpc/exit.h"
#include "server/coordinator.h"
#include "server/grpc_cluster.h"
#include "server/services.h"
#include "server/serving.h"

namespace cleave {
namespace {

int Main(int argc, char** argv) {
  Daemon daemon(ParseDaemonFlags(Program::kCoordinator, argc, argv));
  GrpcCluster cluster;
  const auto opened =
      Coordinator::Open(daemon.DataDirectory(), cluster, daemon.metrics(), daemon.flags().limits);
  if (!opened.ok()) return daemon.Fail(opened.status());
  Coordinator& coordinator = **opened;
  daemon.OnShutdown([&] { coordinator.Drain(); });
  const auto jobs = MakeCoordinatorService(coordinator);
  const auto membership = MakeMembershipService(coordinator);
  const auto rendezvous = MakeRendezvousService(coordinator);
  const auto catalog = MakeCatalogRelay(coordinator);
  const auto layouts = MakeLayoutRelay(coordinator);
  const auto graphs = MakeGraphRelay(coordinator);
  const auto sampling = MakeSamplingRelay(coordinator);
  Serving serving(coordinator, daemon.metrics());
  const auto predictions = MakePredictionService(serving);
  const auto links = MakeLinkService(serving);
  const auto backups = MakeBackupService(coordinator);
  return daemon.Serve({jobs.get(), membership.get(), rendezvous.get(), catalog.get(), layouts.get(),
                       graphs.get(), sampling.get(), predictions.get(), links.get(), backups.get()},
                      {});
}

}  // namespace
}  // namespace cleave

int main(int argc, char** argv) { cleave::Exit(cleave::Main(argc, argv)); }
