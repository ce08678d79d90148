#include <grpcpp/impl/service_type.h>

#include "common/rpc/daemon.h"
#include "server/coordinator.h"
#include "server/grpc_cluster.h"
#include "server/services.h"

int main(int argc, char** argv) {
  cleave::Daemon daemon(cleave::ParseDaemonFlags(cleave::Program::kCoordinator, argc, argv));
  cleave::GrpcCluster cluster;
  const auto opened = cleave::Coordinator::Open(daemon.DataDirectory(), cluster, daemon.metrics(),
                                                daemon.flags().limits);
  if (!opened.ok()) return daemon.Fail(opened.status());
  cleave::Coordinator& coordinator = **opened;
  daemon.OnShutdown([&] { coordinator.Drain(); });
  const auto jobs = cleave::MakeCoordinatorService(coordinator);
  const auto membership = cleave::MakeMembershipService(coordinator);
  const auto rendezvous = cleave::MakeRendezvousService(coordinator);
  const auto catalog = cleave::MakeCatalogRelay(coordinator);
  const auto layouts = cleave::MakeLayoutRelay(coordinator);
  return daemon.Serve(
      {jobs.get(), membership.get(), rendezvous.get(), catalog.get(), layouts.get()}, {});
}
