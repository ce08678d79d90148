#include "common/rpc/daemon.h"
#include "graph_store/database.h"
#include "graph_store/services.h"

int main(int argc, char** argv) {
  cleave::Daemon daemon(cleave::ParseDaemonFlags(cleave::Program::kStore, argc, argv));
  const auto database = cleave::store::Database::Open(daemon.DataDirectory());
  if (!database.ok()) return daemon.Fail(database.status());
  cleave::store::Services services(**database, daemon.metrics());
  return daemon.Serve(services.all(), {{.role = cleave::v1::ROLE_STORE}});
}
