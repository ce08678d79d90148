#pragma once

#include <memory>

namespace grpc {
class Service;
}

namespace cleave {

class Coordinator;
class Serving;

// The coordinator's gRPC services. It must outlive them.
std::unique_ptr<grpc::Service> MakeCoordinatorService(Coordinator& coordinator);
std::unique_ptr<grpc::Service> MakeMembershipService(Coordinator& coordinator);
std::unique_ptr<grpc::Service> MakeRendezvousService(Coordinator& coordinator);
// Passes CatalogService calls on to the registered store, with their deadlines and cancellation.
std::unique_ptr<grpc::Service> MakeCatalogRelay(Coordinator& coordinator);
std::unique_ptr<grpc::Service> MakeGraphRelay(Coordinator& coordinator);
std::unique_ptr<grpc::Service> MakeSamplingRelay(Coordinator& coordinator);
std::unique_ptr<grpc::Service> MakeLayoutRelay(Coordinator& coordinator);
std::unique_ptr<grpc::Service> MakeBackupService(Coordinator& coordinator);
std::unique_ptr<grpc::Service> MakePredictionService(Serving& serving);
std::unique_ptr<grpc::Service> MakeLinkService(Serving& serving);

}  // namespace cleave
