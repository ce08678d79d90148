#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>

#include "cleave/v1/assignment.pb.h"
#include "worker/embeddings.h"
#include "worker/training_state.h"

namespace cleave {

// The checkpoint that an attempt starts from, if it has one. Failures throw.
std::optional<Checkpoint> LoadCheckpoint(const v1::Assignment& assignment,
                                         const std::stop_token& stop);

// Gives this rank its learned embeddings from that checkpoint, whichever ranks had them then.
void RestoreEmbeddings(const v1::Assignment& assignment, const std::stop_token& stop,
                       Embeddings& embeddings);

// Sends checkpoints to the store from a thread of its own, so that no step waits for a disk.
// Destruction abandons a write.
class CheckpointWriter {
 public:
  // The references must outlive it.
  CheckpointWriter(const v1::Assignment& assignment, prometheus::Counter& written,
                   prometheus::Gauge& writing);

  // Replaces one that is still waiting for its turn.
  void Add(Checkpoint checkpoint);
  // Waits until the newest is durable.
  void Flush(const std::stop_token& stop);
  // Throws what a write has thrown.
  void Check();

  // The steps of the newest durable checkpoint.
  int64_t durable_step() const { return durable_step_; }

 private:
  void Run(const std::stop_token& stop);

  const v1::Assignment& assignment_;
  prometheus::Counter& written_;
  prometheus::Gauge& writing_;
  std::atomic<int64_t> durable_step_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<Checkpoint> waiting_;
  int64_t newest_step_;
  std::exception_ptr failure_;
  std::jthread thread_;
};

}  // namespace cleave
