#pragma once

#include <string_view>

namespace cleave {

// Starts the request ids of a private coordinator's jobs. No command line can give one with a tab.
inline constexpr std::string_view kPrivateMark = "private\t";

// The coordinator's patience, most of which its flags set.
struct QueueLimits {
  // How long a job that lost a daemon waits for all its workers before it takes fewer.
  int replacement_wait_seconds = 10;
  // How long it waits for a store, or for its fewest workers, before it fails.
  int recovery_limit_seconds = 600;
  // How long a worker must have been back before a job that runs on fewer restarts to take it.
  int regrow_wait_seconds = 30;
  // How often in a row a job is retried without reaching a new checkpoint.
  int max_retries = 5;
  int max_queued = 1000;
  // A private coordinator is started by one command, for that command alone. It leaves the jobs
  // that it finds queued or running to a later server.
  bool is_private = false;
  // How long a suspended attempt has to finish its step, perhaps validate, and save a checkpoint.
  // It has no flag, since it must stay under kDrainLimit, for which a daemon's shutdown waits.
  int checkpoint_wait_seconds = 15;
};

}  // namespace cleave
