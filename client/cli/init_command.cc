// The command that writes a first manifest for a folder of tables.

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "client/cli/commands.h"
#include "client/cli/json_answer.h"
#include "client/cli/terminal.h"
#include "client/files/file_system.h"
#include "client/files/init/manifest_draft.h"
#include "client/files/text.h"
#include "common/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

// Without links, so that a relative path from one folder to another leads there.
absl::StatusOr<fs::path> RealFolder(const fs::path& path) {
  CLEAVE_ASSIGN_OR_RETURN(fs::path resolved, ResolvePath(path.empty() ? "." : path));
  if (IsUri(resolved)) return resolved;
  std::error_code error;
  fs::path real = fs::canonical(resolved, error);
  if (error) return BadInput(Printable(resolved.string()), ": ", error.message());
  return real;
}

absl::Status RefuseToReplace(const fs::path& path) {
  return BadInput(Printable(path.string()),
                  " exists, and is kept. '--out FILE' writes another, and '--out -' prints it");
}

absl::Status WriteNewManifest(const fs::path& path, const std::string& text) {
  std::FILE* file = std::fopen(path.c_str(), "wx");
  if (file == nullptr && errno == EEXIST) return RefuseToReplace(path);
  if (file != nullptr) {
    const bool written = std::fputs(text.c_str(), file) >= 0;
    if (std::fclose(file) == 0 && written) return absl::OkStatus();
  }
  const std::string cause = std::strerror(errno);
  if (file != nullptr) std::remove(path.c_str());
  return BadInput("cannot write ", Printable(path.string()), ": ", cause);
}

}  // namespace

absl::Status InitCommand(const Invocation& call) {
  const std::string& out = call.arguments.out;
  const bool prints = out == "-";
  CLEAVE_ASSIGN_OR_RETURN(const fs::path folder, RealFolder(call.arguments.path));
  const fs::path path = out.empty() || prints ? folder / "dataset.yaml" : fs::path(out);
  if (!prints && IsUri(path))
    return BadInput("init writes only to this machine; give '--out FILE'");
  if (path.extension() != ".yaml" && path.extension() != ".yml") {
    return BadInput("--out is ", Quoted(out), "; it must be -, or a name that ends in .yaml");
  }
  // A new dataset.yaml would be read in its place.
  if (const fs::path other = folder / "dataset.yml"; out.empty() && fs::exists(other)) {
    return RefuseToReplace(other);
  }
  CLEAVE_ASSIGN_OR_RETURN(const fs::path base, RealFolder(path.parent_path()));
  CLEAVE_ASSIGN_OR_RETURN(const ManifestDraft draft, DraftManifest(folder, base));
  if (!prints) CLEAVE_RETURN_IF_ERROR(WriteNewManifest(path, draft.text));
  for (const std::string& problem : draft.left_out) Say("note: left out " + problem);
  for (const std::string& warning : draft.warnings) Say("warning: " + warning);
  const std::string done = absl::StrCat("wrote ", Printable(path.string()),
                                        "\ncheck its comments, and then 'cleave import' it\n");
  call.print(
      MakeAnswer(prints ? draft.text : done, {{"out", prints ? Json() : Json(Absolute(path))},
                                              {"manifest", draft.text},
                                              {"left_out", draft.left_out},
                                              {"warnings", draft.warnings}}));
  return absl::OkStatus();
}

}  // namespace cleave
