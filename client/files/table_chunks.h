#pragma once

#include "absl/status/status.h"
#include "client/files/column_notes.h"
#include "client/files/manifest.h"

namespace cleave {

// These send the rows of a manifest's tables.
absl::Status SendVertexTables(const Manifest& manifest, const ChunkSink& sink, const Note& note);
absl::Status SendEdgeTables(const Manifest& manifest, const ChunkSink& sink, const Note& note);

}  // namespace cleave
