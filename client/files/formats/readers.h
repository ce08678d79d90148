#pragma once

// The formats that OpenForeignGraph chooses between.

#include "client/files/formats/formats.h"

namespace cleave {

absl::StatusOr<ForeignGraph> OpenOgb(const GraphSource& source, Manifest& manifest);
absl::StatusOr<ForeignGraph> OpenDglCsv(const GraphSource& source, Manifest& manifest);
absl::StatusOr<ForeignGraph> OpenGraphBolt(const GraphSource& source, Manifest& manifest);
absl::StatusOr<ForeignGraph> OpenSnap(const GraphSource& source, Manifest& manifest);
absl::StatusOr<ForeignGraph> OpenMatrixMarket(const GraphSource& source, Manifest& manifest);
absl::StatusOr<ForeignGraph> OpenMetis(const GraphSource& source, Manifest& manifest);

// Whether the folder is OGB's `raw`.
bool IsOgbRaw(const std::filesystem::path& folder);

inline constexpr char kPickled[] = "is pickled, and Cleave never runs what is in a file. ";

}  // namespace cleave
