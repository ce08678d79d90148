#pragma once

#include <cstdlib>
#include <filesystem>

namespace cleave {

// Where local state lies: CLEAVE_HOME, or else ~/.local/share/cleave.
inline std::filesystem::path CleaveHome() {
  const char* chosen = std::getenv("CLEAVE_HOME");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  const char* home = std::getenv("HOME");
  return std::filesystem::path(home != nullptr ? home : ".") / ".local/share/cleave";
}

}  // namespace cleave
