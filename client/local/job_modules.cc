#include "client/local/job_modules.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/files/file_digest.h"
#include "common/home.h"
#include "common/job/job_config.h"
#include "common/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

template <typename T>
void AppendNew(const std::vector<T>& values, std::vector<T>& list) {
  for (const T& value : values) {
    if (std::ranges::count(list, value) == 0) list.push_back(value);
  }
}

// Empty if it has been deleted.
fs::path CurrentFolder() {
  std::error_code ignored;
  return fs::current_path(ignored);
}

// Where the folders of a job are kept. An id comes from a server, and must not lead elsewhere.
fs::path ModuleFoldersFile(const std::string& job_id) {
  return CleaveHome() / "module-paths" / fs::path(job_id).filename();
}

}  // namespace

void JobModules::Add(const v1::JobConfig& job, const std::vector<fs::path>& folders) {
  AppendNew(ModulesOf(job), names_);
  AppendNew(folders, folders_);
}

void JobModules::Add(const JobModules& other) {
  AppendNew(other.names_, names_);
  AppendNew(other.folders_, folders_);
}

absl::StatusOr<PythonOptions> JobModules::ForPrivateWorkers(const PythonOptions& flags) const {
  if (names_.empty()) return PythonOptions();
  for (const std::string& name : names_) {
    // The Python client's name for what it has pickled.
    if (!name.starts_with("cleave_pickled.")) continue;
    return BadInput(name.substr(name.find(':') + 1),
                    " existed only in the Python process that trained with it; put it in a file, "
                    "and name that, as in --set model.module=MODULE:NAME");
  }
  std::vector<fs::path> folders = StatedFolders(flags);
  if (const fs::path current = CurrentFolder(); !current.empty()) AppendNew({current}, folders);
  return PythonOptions{flags.program, names_, {folders.begin(), folders.end()}};
}

std::vector<fs::path> JobModules::LastingFolders(const PythonOptions& flags) const {
  std::vector<fs::path> folders = StatedFolders(flags);
  if (const fs::path current = CurrentFolder(); HasOneIn(current)) AppendNew({current}, folders);
  if (std::ranges::none_of(folders, [&](const fs::path& own) { return HasOneIn(own); })) return {};
  return folders;
}

std::string JobModules::Source(const PythonOptions& flags) const {
  std::string source;
  for (const fs::path& folder : LastingFolders(flags)) {
    for (const std::string& name : names_) {
      const std::string stem = absl::StrReplaceAll(name.substr(0, name.find(':')), {{".", "/"}});
      for (const char* ending : {".py", "/__init__.py"}) {
        source += ContentsOf(folder / absl::StrCat(stem, ending)).value_or("");
      }
    }
  }
  return source;
}

bool JobModules::HasOneIn(const fs::path& folder) const {
  return std::ranges::any_of(names_, [&](const std::string& name) {
    const std::string package = name.substr(0, name.find_first_of(".:"));
    std::error_code absent;
    return fs::is_directory(folder / package, absent) ||
           fs::exists(folder / (package + ".py"), absent);
  });
}

std::vector<fs::path> JobModules::StatedFolders(const PythonOptions& flags) const {
  std::vector<fs::path> folders;
  for (const std::string& given : flags.module_paths) AppendNew({fs::absolute(given)}, folders);
  // A worker that is given any folder no longer reads this variable itself.
  const char* variable = std::getenv("CLEAVE_MODULE_PATH");
  AppendNew(folders_, folders);
  if (variable != nullptr && *variable != '\0') AppendNew({fs::absolute(variable)}, folders);
  return folders;
}

void KeepModuleFolders(const std::string& job_id, const std::vector<fs::path>& folders) {
  if (folders.empty()) return;
  // If this fails, a later command needs --module-path, and the worker's error says so.
  std::error_code ignored;
  fs::create_directories(ModuleFoldersFile(job_id).parent_path(), ignored);
  std::ofstream file(ModuleFoldersFile(job_id));
  for (const fs::path& folder : folders) file << folder.string() << '\0';
}

std::vector<fs::path> KeptModuleFolders(const std::string& job_id) {
  std::vector<fs::path> folders;
  std::ifstream file(ModuleFoldersFile(job_id));
  for (std::string folder; std::getline(file, folder, '\0');) folders.emplace_back(folder);
  return folders;
}

void ForgetModuleFolders(const std::string& job_id) {
  std::error_code ignored;
  fs::remove(ModuleFoldersFile(job_id), ignored);
}

}  // namespace cleave
