#pragma once

// The flags and help of the program `cleave`.

#include <array>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/commands.h"

namespace cleave {

// Exit statuses.
inline constexpr int kFailed = 1;
inline constexpr int kWrongInput = 2;

// The daemons that `cleave serve ROLE` can become.
inline constexpr std::array<std::string_view, 4> kRoles = {"coordinator", "store", "sampler",
                                                           "worker"};

using Command = absl::Status (*)(const Invocation&);

struct Request {
  Command command = nullptr;  // Null when the help or the version has been printed instead.
  Arguments arguments = {};
  bool json = false;
  int exit_status = 0;  // For when there is no command.
};

// An error says what is wrong with the command line.
absl::StatusOr<Request> ParseCommandLine(int argc, char** argv);

}  // namespace cleave
