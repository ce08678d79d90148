#pragma once

#include <sys/types.h>

#include <deque>
#include <nlohmann/json.hpp>
#include <span>
#include <stop_token>
#include <string>

#include "worker/torch/shared_file.h"

namespace cleave {

// The Python process that runs one model's modules: the program in worker/torch/host, with a socket
// for messages and some shared files for tensors.
//
// It is a process of its own because two builds of libtorch cannot share one, and the worker's is
// seldom that of a user's environment. So a module that crashes, hangs or leaks also takes nothing
// of the worker with it. Destruction kills it. One thread at a time uses it.
class PythonProcess {
 public:
  // `modules` are the job's, for a `program` that chooses an environment by them. Throws
  // std::invalid_argument if the program cannot be run.
  PythonProcess(const std::string& program, std::span<const std::string> modules, int files);
  ~PythonProcess();
  PythonProcess(const PythonProcess&) = delete;
  PythonProcess& operator=(const PythonProcess&) = delete;

  SharedFile& file(int index) { return files_[index]; }
  // The descriptor that the other process has it under.
  static int DescriptorOf(int file) { return kFirstSharedFile + file; }

  void Send(const nlohmann::json& message);
  // Throws Aborted once `stop` is requested. If a module has raised an exception, or the process
  // has died, throws std::invalid_argument, since another attempt would end the same way.
  nlohmann::json Receive(const std::stop_token& stop);

 private:
  // Its descriptors after the standard three.
  enum { kSocket = 3, kProgram, kFirstSharedFile };

  [[noreturn]] void ThrowDeath();

  std::deque<SharedFile> files_;
  int socket_ = -1;
  pid_t pid_ = 0;  // 0 once it has been waited for.
  std::string received_;
};

}  // namespace cleave
