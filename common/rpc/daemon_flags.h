#pragma once

#include <string>

#include "common/job/queue_limits.h"
#include "common/python_options.h"
#include "common/rpc/security.h"

namespace cleave {

enum class Program { kCoordinator, kStore, kSampler, kWorker };

// The flags of `cleave serve`. A program accepts only those that apply to it.
struct DaemonFlags {
  std::string role;  // "coordinator", "store", "sampler" or "worker".
  std::string name;  // Empty: made from the role and the pair or address.
  std::string listen;
  std::string advertise;  // The host that others dial. Empty: that of `listen`.
  std::string coordinator;
  std::string metrics = "127.0.0.1:0";  // Or "off".
  std::string health;                   // Empty: no port of its own.
  std::string data;                     // Empty: a folder in $CLEAVE_HOME.
  std::string device = "auto";
  std::string pair;  // A worker and its sampler have the same.
  bool with_sampler = false;
  bool serve_only = false;
  int threads = 0;  // 0: one for each core.
  bool quiet = false;
  SecurityFlags security;
  bool insecure = false;
  int shard = 0;
  int shards = 1;
  int copies = 1;
  QueueLimits limits;
  PythonOptions python;
};

// Exits, with 0 after --help and with 2 after a bad flag.
DaemonFlags ParseDaemonFlags(Program program, int argc, char** argv);

}  // namespace cleave
