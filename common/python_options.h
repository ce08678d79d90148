#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace cleave {

// What a worker's owner has said about the PyTorch modules that jobs may name.
struct PythonOptions {
  std::string program = {};  // Empty for python3, from the PATH.
  // Each is a package or a module with all that is in it, one "MODULE:NAME", or "*" for any.
  std::vector<std::string> allowed_modules = {};
  std::vector<std::string> module_paths = {};  // Folders to search before Python's own.
};

// Whether one of `allowed` covers `name`, which is "MODULE:NAME".
template <typename Patterns>
bool AllowsModule(const Patterns& allowed, std::string_view name) {
  // Importing a package's __main__ would run it, and other such names lead out of a module.
  const bool special = name.find(".__") != name.npos || name.find(":__") != name.npos;
  return std::ranges::any_of(allowed, [&](std::string_view pattern) {
    if (pattern == "*" || pattern == name) return true;
    return !special && pattern.find(':') == pattern.npos && name.starts_with(pattern) &&
           (name[pattern.size()] == '.' || name[pattern.size()] == ':');
  });
}

}  // namespace cleave
