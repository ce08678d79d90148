#include "worker/torch/python_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <map>
#include <stdexcept>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/graph/waiting.h"
#include "worker/torch/host_program.h"

namespace cleave {
namespace {

// The worker's environment, with some defaults.
std::vector<std::string> EnvironmentFor(std::span<const std::string> modules) {
  // A step frees large tensors that the next one allocates again. Given back to the system, each
  // would have to be faulted in anew, which takes longer than most operations on it.
  std::map<std::string, std::string> variables = {{"MALLOC_MMAP_MAX_", "0"},
                                                  {"MALLOC_TRIM_THRESHOLD_", "2147483647"}};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::pair<std::string, std::string> own = absl::StrSplit(*entry, absl::MaxSplits('=', 1));
    variables[own.first] = own.second;
  }
  variables["CLEAVE_JOB_MODULES"] = absl::StrJoin(modules, ",");
  variables["PYTHONUNBUFFERED"] = "1";  // It is killed, so it flushes nothing at its end.
  // The wheel's launcher keeps here what the path was before it added the worker's libtorch.
  if (const auto original = variables.extract("CLEAVE_PYTHON_LIBRARY_PATH")) {
    variables["LD_LIBRARY_PATH"] = original.mapped();
  }
  std::vector<std::string> entries;
  entries.reserve(variables.size());
  for (const auto& [name, value] : variables) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

std::vector<char*> PointersTo(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Starts a program in a process group of its own, with `descriptors` as its 3, 4 and so on.
pid_t SpawnWith(std::vector<std::string> arguments, std::vector<std::string> environment,
                std::span<const int> descriptors) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  std::vector<int> copies;
  const absl::Cleanup release = [&] {
    for (const int copy : copies) close(copy);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  // The worker's standard output is for whoever started it.
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  const int end = STDERR_FILENO + 1 + static_cast<int>(descriptors.size());
  for (int next = STDERR_FILENO + 1; const int descriptor : descriptors) {
    // Above all the targets, so that none is overwritten before it is used.
    copies.push_back(CheckSystemCall(fcntl(descriptor, F_DUPFD_CLOEXEC, end), "fcntl"));
    posix_spawn_file_actions_adddup2(&actions, copies.back(), next++);
  }
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, arguments.front().c_str(), &actions, &attributes,
                                 PointersTo(arguments).data(), PointersTo(environment).data());
  if (error == 0) return pid;
  throw std::invalid_argument(absl::StrCat(
      "the job names a PyTorch module, and the worker cannot run '", arguments.front(), "': ",
      std::generic_category().message(error), "; name a Python with --python or CLEAVE_PYTHON"));
}

}  // namespace

PythonProcess::PythonProcess(const std::string& program, std::span<const std::string> modules,
                             int files)
    : files_(files) {
  const SharedFile zip;
  const std::span bytes = HostProgram();
  if (write(zip.descriptor(), bytes.data(), bytes.size()) != std::ssize(bytes))
    throw std::bad_alloc();
  std::array<int, 2> ends = {};
  CheckSystemCall(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  const absl::Cleanup close_ends = [&] {
    close(ends[1]);
    if (pid_ == 0) close(ends[0]);
  };
  std::vector descriptors = {ends[1], zip.descriptor()};
  for (const SharedFile& file : files_) descriptors.push_back(file.descriptor());
  pid_ =
      SpawnWith({program.empty() ? "python3" : program,
                 absl::StrCat("/proc/self/fd/", int{kProgram}), absl::StrCat(DescriptorOf(files))},
                EnvironmentFor(modules), descriptors);
  socket_ = ends[0];
}

PythonProcess::~PythonProcess() {
  close(socket_);
  if (pid_ == 0) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void PythonProcess::Send(const nlohmann::json& message) {
  const std::string line = message.dump() + "\n";
  // If the process has died, Receive says how.
  send(socket_, line.data(), line.size(), MSG_NOSIGNAL);
}

nlohmann::json PythonProcess::Receive(const std::stop_token& stop) {
  constexpr int kSliceMilliseconds = 20;
  constexpr size_t kBytesAtOnce = 4096;
  const auto deadline = std::chrono::steady_clock::now() + kPeerDeadline;
  while (!received_.ends_with('\n')) {
    ThrowIfStopped(stop);
    if (std::chrono::steady_clock::now() > deadline) {
      throw TimedOut(absl::StrCat("waited ", kPeerDeadline.count(), " minutes for a module"));
    }
    pollfd readable = {socket_, POLLIN, 0};
    if (poll(&readable, 1, kSliceMilliseconds) <= 0) continue;
    std::array<char, kBytesAtOnce> buffer;
    const ssize_t count = read(socket_, buffer.data(), buffer.size());
    if (count <= 0) ThrowDeath();
    received_.append(buffer.data(), count);
  }
  nlohmann::json message = nlohmann::json::parse(std::exchange(received_, ""));
  if (message.contains("error")) throw std::invalid_argument(message["error"].get<std::string>());
  return message;
}

void PythonProcess::ThrowDeath() {
  int status = 0;
  // It is dying already, and keeps the status that it has, unless it has only closed its socket.
  if (pid_ != 0) kill(-pid_, SIGKILL);
  if (pid_ != 0) waitpid(std::exchange(pid_, 0), &status, 0);
  const bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  throw std::invalid_argument(absl::StrCat(
      "the Python process that runs the job's modules ",
      WIFSIGNALED(status) ? absl::StrCat("died of signal ", WTERMSIG(status))
                          : absl::StrCat("exited with status ", WEXITSTATUS(status)),
      killed ? ", as when memory runs out" : "", "; the worker's log has what it printed"));
}

}  // namespace cleave
