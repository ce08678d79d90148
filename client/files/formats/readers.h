#pragma once

// One reader for each format that OpenForeignGraph (formats.h) knows, with the same contract. To
// add a format, write such a function and list it in formats.cc.

#include "client/files/formats/formats.h"

namespace cleave {

absl::StatusOr<ForeignGraph> OpenOgb(const GraphSource& source, Manifest& manifest);
absl::StatusOr<ForeignGraph> OpenDglCsv(const GraphSource& source, Manifest& manifest);
absl::StatusOr<ForeignGraph> OpenGraphBolt(const GraphSource& source, Manifest& manifest);
absl::StatusOr<ForeignGraph> OpenSnap(const GraphSource& source, Manifest& manifest);
absl::StatusOr<ForeignGraph> OpenMatrixMarket(const GraphSource& source, Manifest& manifest);
absl::StatusOr<ForeignGraph> OpenMetis(const GraphSource& source, Manifest& manifest);

// Whether the folder is the subfolder `raw` of an OGB dataset.
bool IsOgbRaw(const std::filesystem::path& folder);

// Follows a file's name in the error for a pickle, such as a .pt file.
inline constexpr char kPickled[] = "is pickled, and Cleave never runs what is in a file. ";

}  // namespace cleave
