#pragma once

// Recognises Cleave's own files in a results folder that lacks OutputFolder's record of them: one
// that version 0.2.0 wrote, or a copy without the hidden file.

#include <filesystem>
#include <string>

namespace cleave {

// Whether the file `name` is evidently as Cleave wrote it, and so may be replaced. The folder must
// be local and have a report.json of Cleave's, and the file at most seconds newer than the report.
// A table must also have Cleave's columns and metadata, and job.yaml must match report.html.
bool IsInOldResults(const std::filesystem::path& folder, const std::string& name);

}  // namespace cleave
