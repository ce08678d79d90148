// The child's standard input is a socket, which carries both directions. A request is the number
// of texts, the length of each, and their bytes. A reply is its size and its bytes; a negative size
// comes before an error message. The first reply is the width, and each later one is float32 rows.
// Every count, length and size is an int64.
#include "client/files/text_model.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "common/status.h"

namespace cleave {
namespace {

// For one reply. The first may have to download gigabytes.
constexpr absl::Duration kReplyLimit = absl::Minutes(30);
// Few enough for a large model on one core to answer within that limit.
constexpr size_t kTextsPerRequest = 256;
constexpr int64_t kMaxErrorBytes = 1 << 16;
constexpr int64_t kMaxEmbeddingWidth = 1 << 16;

// Python puts the current folder on its path, and a dataset's files must never be run as code.
// The option -P would keep it off, but Python 3.10 lacks that.
constexpr int kNoClientStatus = 3;
constexpr char kScript[] = R"(import sys
sys.path[:] = filter(None, sys.path)
try:
    from cleave._embed import serve
except ImportError as error:
    print(error, file=sys.stderr)
    sys.exit(3)
serve(sys.argv[1])
)";
constexpr std::string_view kAdvice =
    "install cleave-client[text] in the Python that CLEAVE_PYTHON names, by default python3";

std::string PythonProgram() {
  const char* given = std::getenv("CLEAVE_PYTHON");
  return given != nullptr && *given != '\0' ? given : "python3";
}

// Returns 0 or an errno. What the child prints goes to standard error, apart from --json's output.
int Spawn(const std::string& name, int socket, pid_t& pid) {
  std::array<std::string, 4> command = {PythonProgram(), "-c", kScript, name};
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  // This thread may block signals, and Ctrl-C must end the child too.
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int error =
      posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

std::span<std::byte> BytesOf(int64_t& number) {
  return std::as_writable_bytes(std::span(&number, 1));
}

std::string Request(std::span<const std::string_view> texts) {
  std::string request;
  const auto append = [&request](int64_t number) {
    request.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  append(std::ssize(texts));
  for (const std::string_view text : texts) append(std::ssize(text));
  for (const std::string_view text : texts) request += text;
  return request;
}

}  // namespace

absl::StatusOr<std::unique_ptr<TextModel>> TextModel::Start(const std::string& name) {
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return absl::InternalError(absl::StrCat("cannot make a socket: ", std::strerror(errno)));
  }
  const timeval limit = absl::ToTimeval(kReplyLimit);
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(ends[0], SOL_SOCKET, option, &limit, sizeof limit);
  }
  pid_t pid = 0;
  const int error = Spawn(name, ends[1], pid);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    return absl::FailedPreconditionError(absl::StrCat("text_model cannot run ", PythonProgram(),
                                                      ": ", std::strerror(error), "; ", kAdvice));
  }
  std::unique_ptr<TextModel> model(new TextModel(name, pid, ends[0]));
  CLEAVE_RETURN_IF_ERROR(model->ReceiveReply(BytesOf(model->width_)));
  if (model->width_ < 1 || model->width_ > kMaxEmbeddingWidth) {
    return absl::InvalidArgumentError(
        absl::StrCat("the text model '", name, "' gives vectors of ", model->width_, " values"));
  }
  return model;
}

TextModel::~TextModel() {
  close(socket_);
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

absl::Status TextModel::Embed(std::span<const std::string_view> texts, std::vector<float>& rows) {
  rows.resize(texts.size() * width_);
  for (size_t first = 0; first < texts.size(); first += kTextsPerRequest) {
    const size_t count = std::min(kTextsPerRequest, texts.size() - first);
    CLEAVE_RETURN_IF_ERROR(Send(Request(texts.subspan(first, count))));
    CLEAVE_RETURN_IF_ERROR(ReceiveReply(
        std::as_writable_bytes(std::span(rows).subspan(first * width_, count * width_))));
  }
  return absl::OkStatus();
}

absl::Status TextModel::Send(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent =
        TEMP_FAILURE_RETRY(send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent < 0) return Failure(errno);
    bytes.remove_prefix(sent);
  }
  return absl::OkStatus();
}

absl::Status TextModel::Receive(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t received = TEMP_FAILURE_RETRY(recv(socket_, bytes.data(), bytes.size(), 0));
    if (received <= 0) return Failure(received < 0 ? errno : 0);
    bytes = bytes.subspan(received);
  }
  return absl::OkStatus();
}

absl::Status TextModel::ReceiveReply(std::span<std::byte> bytes) {
  int64_t size = 0;
  CLEAVE_RETURN_IF_ERROR(Receive(BytesOf(size)));
  if (size == std::ssize(bytes)) return Receive(bytes);
  if (size >= 0 || size < -kMaxErrorBytes) {
    return absl::InternalError(absl::StrCat("the text model '", name_, "' answered with ", size,
                                            " bytes in place of ", bytes.size()));
  }
  std::string message(-size, '\0');
  CLEAVE_RETURN_IF_ERROR(Receive(std::as_writable_bytes(std::span(message))));
  return absl::InvalidArgumentError(message);
}

absl::Status TextModel::Failure(int error) {
  if (error == EAGAIN) {
    return absl::DeadlineExceededError(absl::StrCat(
        "the text model '", name_, "' has not answered for ", absl::FormatDuration(kReplyLimit)));
  }
  // Its end of the socket has closed, so it is exiting, and the signal leaves its status as it is.
  int status = 0;
  if (const pid_t pid = std::exchange(pid_, 0); pid != 0) {
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  }
  if (WIFEXITED(status) && WEXITSTATUS(status) == kNoClientStatus) {
    return absl::FailedPreconditionError(absl::StrCat(
        "text_model needs Cleave's Python client, which ", PythonProgram(), " lacks; ", kAdvice));
  }
  return absl::InternalError(
      absl::StrCat(PythonProgram(), ", which ran the text model '", name_, "', ",
                   WIFEXITED(status) ? absl::StrCat("exited with status ", WEXITSTATUS(status))
                                     : absl::StrCat("died of signal ", WTERMSIG(status))));
}

}  // namespace cleave
