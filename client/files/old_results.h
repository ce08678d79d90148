#pragma once

// Recognises Cleave's own files in a results folder that lacks OutputFolder's record of them: one
// that version 0.2.0 wrote, or a copy without the hidden file.

#include <filesystem>
#include <string>

namespace cleave {

// Whether the file `name` is evidently as Cleave wrote it, and so may be replaced. The folder must
// have a report.json of Cleave's, the file must not be newer than the report, and a table or a job
// file must have the contents that Cleave would have written.
bool IsInOldResults(const std::filesystem::path& folder, const std::string& name);

}  // namespace cleave
