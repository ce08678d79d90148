#pragma once

#include <cstdlib>
#include <filesystem>

namespace cleave {

// The folder in which Cleave keeps its local state, such as the store of `cleave up`: $CLEAVE_HOME,
// or else ~/.local/share/cleave. It need not exist yet.
inline std::filesystem::path CleaveHome() {
  const char* chosen = std::getenv("CLEAVE_HOME");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  const char* home = std::getenv("HOME");
  return std::filesystem::path(home != nullptr ? home : ".") / ".local/share/cleave";
}

}  // namespace cleave
