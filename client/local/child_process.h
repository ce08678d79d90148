#pragma once

// Starts and ends the daemons of a local cluster, so that no process or folder is left behind even
// if the command that started them is killed.

#include <sys/types.h>

#include <atomic>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/notification.h"

namespace cleave {

// The path of the program cleave-ROLE, such as cleave-store, which lies beside the running one.
absl::StatusOr<std::filesystem::path> DaemonProgram(const std::string& role);

// If this program is in a conda environment that has a Python, makes that the default of the
// daemons started from now on, whether or not the environment is active.
void DefaultToCondaPython();

// A process that cannot outlive this one, and that the terminal's Ctrl-C does not reach.
class ChildProcess {
 public:
  // Called on another thread if the child ends without End. `how` is words such as "exited with
  // status 1", and `bad_input` says whether that was the status for wrong input.
  using OnDeath = std::function<void(const std::string& how, bool bad_input)>;

  // Call it from the main thread: the kernel kills the child when the thread that started it ends.
  static absl::StatusOr<std::unique_ptr<ChildProcess>> Start(std::vector<std::string> command,
                                                             OnDeath on_death);
  // If End was called, waits some seconds for the child to exit. Then kills and reaps it.
  ~ChildProcess();

  // Sends a signal that ends the child. That death is not reported.
  void End(int signal);

  pid_t pid() const { return pid_; }
  // The first line of its standard output, if that comes within `timeout`.
  std::optional<std::string> FirstLine(absl::Duration timeout) const;

 private:
  ChildProcess(pid_t pid, int output, OnDeath on_death);
  void Watch(int output);

  pid_t pid_;
  OnDeath on_death_;
  std::string first_line_;
  absl::Notification has_first_line_;
  absl::Notification dead_;
  std::atomic<bool> ending_ = false;
  std::thread watcher_;
};

// A new folder that is removed once this object and every child started during its life are gone,
// even if this process is killed. Destroy those children first.
class TemporaryFolder {
 public:
  static absl::StatusOr<std::unique_ptr<TemporaryFolder>> Create(
      const std::filesystem::path& parent);
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  TemporaryFolder(std::filesystem::path path, pid_t remover, int lifeline)
      : path_(std::move(path)), remover_(remover), lifeline_(lifeline) {}

  std::filesystem::path path_;
  pid_t remover_;
  int lifeline_;
};

}  // namespace cleave
