#include "client/local/child_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "absl/strings/str_cat.h"

namespace cleave {
namespace {

// A daemon gives itself five seconds to shut down.
constexpr absl::Duration kExitLimit = absl::Seconds(25);

enum class Lifetime { kEndsWithParent, kOutlivesParent };

struct Spawned {
  pid_t pid;
  int pipe;  // The parent's end.
};

// Runs `command` in a process group of its own, with a pipe as its standard input or output.
absl::StatusOr<Spawned> Spawn(std::vector<std::string> command, int piped, Lifetime lifetime) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return absl::InternalError(absl::StrCat("cannot make a pipe: ", std::strerror(errno)));
  }
  const int theirs = piped == STDIN_FILENO ? ends[0] : ends[1];
  const int ours = piped == STDIN_FILENO ? ends[1] : ends[0];
  const pid_t parent = getpid();
  // Until it has dropped this process's handlers, the child would swallow a signal meant to end it.
  sigset_t all;
  sigset_t usual;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &usual);
  const pid_t pid = fork();
  if (pid == 0) {
    std::signal(SIGINT, SIG_DFL);
    std::signal(SIGTERM, SIG_DFL);
    if (lifetime == Lifetime::kEndsWithParent) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (getppid() != parent) _exit(1);  // It died before the line above.
    }
    setpgid(0, 0);
    // Outside the terminal's foreground group, writing an error must not suspend the child.
    std::signal(SIGTTOU, SIG_IGN);
    pthread_sigmask(SIG_SETMASK, &usual, nullptr);
    dup2(theirs, piped);
    execv(arguments[0], arguments.data());
    constexpr int kCannotRun = 127;  // As a shell reports it.
    _exit(kCannotRun);
  }
  const int error = errno;
  pthread_sigmask(SIG_SETMASK, &usual, nullptr);
  close(theirs);
  if (pid > 0) return Spawned{pid, ours};
  close(ours);
  return absl::InternalError(absl::StrCat("cannot start ", command[0], ": ", std::strerror(error)));
}

void Reap(pid_t pid) { TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0)); }

std::filesystem::path ProgramFolder() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
}

}  // namespace

void DefaultToCondaPython() {
  const std::filesystem::path python = ProgramFolder() / "python3";
  const std::filesystem::path conda_records = ProgramFolder().parent_path() / "conda-meta";
  if (access(conda_records.c_str(), F_OK) == 0 && access(python.c_str(), X_OK) == 0) {
    setenv("CLEAVE_PYTHON", python.c_str(), /*overwrite=*/0);
  }
}

absl::StatusOr<std::filesystem::path> DaemonProgram(const std::string& role) {
  std::filesystem::path program = ProgramFolder() / ("cleave-" + role);
  if (access(program.c_str(), X_OK) == 0) return program;
  return absl::FailedPreconditionError(
      absl::StrCat("cannot run ", program.string(), ": ", std::strerror(errno)));
}

absl::StatusOr<std::unique_ptr<ChildProcess>> ChildProcess::Start(std::vector<std::string> command,
                                                                  OnDeath on_death) {
  // If SIGCHLD came ignored, the kernel would reap children and lose their exit statuses.
  std::signal(SIGCHLD, SIG_DFL);
  const auto child = Spawn(std::move(command), STDOUT_FILENO, Lifetime::kEndsWithParent);
  if (!child.ok()) return child.status();
  return std::unique_ptr<ChildProcess>(
      new ChildProcess(child->pid, child->pipe, std::move(on_death)));
}

ChildProcess::ChildProcess(pid_t pid, int output, OnDeath on_death)
    : pid_(pid), on_death_(std::move(on_death)), watcher_(&ChildProcess::Watch, this, output) {}

ChildProcess::~ChildProcess() {
  if (!ending_ || !dead_.WaitForNotificationWithTimeout(kExitLimit)) End(SIGKILL);
  watcher_.join();
  Reap(pid_);
}

void ChildProcess::End(int signal) {
  ending_ = true;
  kill(pid_, signal);
}

std::optional<std::string> ChildProcess::FirstLine(absl::Duration timeout) const {
  if (!has_first_line_.WaitForNotificationWithTimeout(timeout)) return std::nullopt;
  return first_line_;
}

void ChildProcess::Watch(int output) {
  char byte = 0;
  while (TEMP_FAILURE_RETRY(read(output, &byte, 1)) == 1) {
    if (has_first_line_.HasBeenNotified()) continue;
    first_line_ += byte;
    if (byte == '\n') has_first_line_.Notify();
  }
  close(output);
  // Left unreaped, so that End can never signal another process that was given this pid.
  siginfo_t death = {};
  TEMP_FAILURE_RETRY(waitid(P_PID, pid_, &death, WEXITED | WNOWAIT));
  if (!ending_) {
    const bool exited = death.si_code == CLD_EXITED;
    on_death_(exited ? absl::StrCat("exited with status ", death.si_status)
                     : absl::StrCat("died of signal ", death.si_status, " (",
                                    strsignal(death.si_status), ")"),
              exited && death.si_status == 2);
  }
  dead_.Notify();
}

absl::StatusOr<std::unique_ptr<TemporaryFolder>> TemporaryFolder::Create(
    const std::filesystem::path& parent) {
  std::string path = parent / "temporary-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot make a folder in ", parent.string(), ": ", std::strerror(errno)));
  }
  // The shell's input ends when the last process that holds the pipe does, however that happens.
  const auto remover = Spawn({"/bin/sh", "-c", R"(read -r _; command -p rm -rf -- "$0")", path},
                             STDIN_FILENO, Lifetime::kOutlivesParent);
  if (!remover.ok()) {
    rmdir(path.c_str());
    return remover.status();
  }
  fcntl(remover->pipe, F_SETFD, 0);  // Later children inherit it.
  return std::unique_ptr<TemporaryFolder>(new TemporaryFolder(path, remover->pid, remover->pipe));
}

TemporaryFolder::~TemporaryFolder() {
  close(lifeline_);
  Reap(remover_);
}

}  // namespace cleave
