#pragma once

// Gives saved ids the type that they had in the user's files, if that was uint64, a decimal or a
// UUID, so that results join with those files. The store keeps ids as int64 or text, and
// `VertexType.id_type` names the original type.

#include <string>

#include "client/files/arrow_columns.h"

namespace cleave {

// The `id_type` that all vertex types share, or empty if they differ.
std::string SharedIdType(const v1::Dataset& dataset);

// Converts an int64 or string array to `id_type`. An empty or unknown `id_type` changes nothing.
ArrayResult InGivenType(const std::shared_ptr<arrow::Array>& ids, const std::string& id_type);

}  // namespace cleave
