#pragma once

// The store's gRPC services: thin adapters over the functions of this folder, which are tested
// without a network.

#include <memory>
#include <vector>

#include "graph_store/database.h"

namespace grpc {
class Service;
}
namespace prometheus {
class Counter;
class Registry;
}  // namespace prometheus

namespace cleave::store {

// Owns CatalogService and GraphStoreService for one database, and registers their metrics. The
// constructor's arguments must outlive it, and it must outlive the gRPC server.
class Services {
 public:
  Services(Database& database, prometheus::Registry& registry);
  ~Services();

  // The services, to be registered with a server.
  std::vector<grpc::Service*> all();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// The one counter of the bytes that a shard streams out, whichever service sends them.
prometheus::Counter& ReadBytesCounter(prometheus::Registry& registry);

}  // namespace cleave::store
