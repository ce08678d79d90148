#pragma once

// Helpers for putting a command's Answer together.

#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "client/cli/commands.h"
#include "client/files/file_system.h"
#include "google/protobuf/repeated_ptr_field.h"

namespace cleave {

using Json = nlohmann::ordered_json;
using Rows = std::vector<std::vector<std::string>>;

inline Answer MakeAnswer(std::string text, const Json& json) {
  return {std::move(text),
          json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace)};
}

// What names the same place from any folder.
inline std::string Absolute(const std::filesystem::path& path) {
  return IsUri(path) ? path : std::filesystem::absolute(path);
}

// Ids and labels travel as strings. Unless they are `text`, JSON shows them as integers.
inline Json IdOrLabel(const std::string& value, bool text) {
  return text ? Json(value) : Json(std::stoll(value));
}

inline Json Labels(const google::protobuf::RepeatedPtrField<std::string>& names, bool text) {
  Json labels = Json::array();
  for (const std::string& name : names) labels.push_back(IdOrLabel(name, text));
  return labels;
}

inline std::string LocalTime(int64_t unix_ms) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixMillis(unix_ms),
                          absl::LocalTimeZone());
}

}  // namespace cleave
