// The program `cleave`: how a command's outcome becomes an exit status.

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "client/cli/command_line.h"
#include "client/cli/interrupt.h"
#include "client/cli/terminal.h"
#include "client/files/file_system.h"
#include "common/rpc/exit.h"

namespace cleave {
namespace {

int Fail(std::string_view message, int exit_status) {
  Say(absl::StrCat("cleave: ", message));
  return exit_status;
}

int RunCommand(const Request& request) {
  Stop& stop = StopOnInterrupt();
  bool printed = false;
  const auto print = [&](const Answer& answer) {
    std::cout << (request.json ? answer.json + "\n" : WithoutReordering(answer.text)) << std::flush;
    printed = true;
  };
  absl::Status status = UseSecurity(request.arguments.security, /*serves=*/false);
  if (status.ok()) status = request.command({request.arguments, stop, print});
  if (status.ok()) return std::cout ? 0 : Fail("cannot write to standard output", kFailed);
  if (!stop.cause().ok()) status = stop.cause();
  if (!printed) print(DescribeError(status.message()));
  if (InterruptExitStatus() != 0) return Fail(status.message(), InterruptExitStatus());
  const bool wrong_input = absl::IsInvalidArgument(status) || absl::IsNotFound(status);
  SayError(status);
  return wrong_input ? kWrongInput : kFailed;
}

// Replaces this process with the daemon. `arguments` are its role and then its flags.
int Serve(char** arguments) {
  const absl::StatusOr<std::filesystem::path> program = DaemonProgram(arguments[0]);
  if (!program.ok()) return Fail(program.status().message(), kFailed);
  DefaultToCondaPython();
  std::string path = *program;
  arguments[0] = path.data();
  execv(path.c_str(), arguments);
  return Fail(absl::StrCat("cannot run ", path, ": ", std::strerror(errno)), kFailed);
}

int Main(int argc, char** argv) {
  if (argc > 2 && std::string_view(argv[1]) == "serve" && std::ranges::count(kRoles, argv[2]) > 0) {
    return Serve(argv + 2);
  }
  const absl::StatusOr<Request> request = ParseCommandLine(argc, argv);
  if (!request.ok()) return Fail(request.status().message(), kWrongInput);
  return request->command == nullptr ? request->exit_status : RunCommand(*request);
}

}  // namespace
}  // namespace cleave

int main(int argc, char** argv) {
  try {
    const int exit_status = cleave::Main(argc, argv);
    cleave::CloseFileSystems();
    cleave::Exit(exit_status);
  } catch (const std::exception& error) {
    cleave::Exit(cleave::Fail(error.what(), cleave::kFailed));
  }
}
