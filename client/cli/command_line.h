// The flags and help of the program `cleave`.
#pragma once

#include <array>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/commands.h"

namespace cleave {

inline constexpr int kFailed = 1;
inline constexpr int kWrongInput = 2;
inline constexpr std::array<std::string_view, 4> kRoles = {"coordinator", "store", "sampler",
                                                           "worker"};

using Command = absl::Status (*)(const Invocation&);

struct Request {
  Command command = nullptr;  // Null when the help or the version has been printed instead.
  Arguments arguments = {};
  bool json = false;
  int exit_status = 0;  // Without a command.
};

absl::StatusOr<Request> ParseCommandLine(int argc, char** argv);

}  // namespace cleave
