#pragma once

// Reads the tables that a manifest lists, and turns their rows into the chunks of an import. Graphs
// in other programs' formats go through formats/formats.h.

#include "absl/status/status.h"
#include "client/files/column_notes.h"
#include "client/files/manifest.h"

namespace cleave {

// These give the sink the rows of every file under `nodes`, `targets` and `edges`. The store needs
// them in that order. They stop at the first bad cell, or at the sink's first error.
absl::Status SendVertexTables(const Manifest& manifest, const ChunkSink& sink, const Note& note);
absl::Status SendTargetTables(const Manifest& manifest, const ChunkSink& sink, const Note& note);
absl::Status SendEdgeTables(const Manifest& manifest, const ChunkSink& sink, const Note& note);

}  // namespace cleave
