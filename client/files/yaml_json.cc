#include "client/files/yaml_json.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "client/files/text.h"
#include "client/files/yaml_file.h"
#include "common/status.h"

namespace cleave {
namespace {

// The value of a bare word that is not text. As in PyYAML, "y" and "n" are text. So is "none",
// which many layers take as the name of a choice.
std::optional<nlohmann::json> KeywordValue(const std::string& text) {
  if (text == "None") return nlohmann::json();
  const std::string word = absl::AsciiStrToLower(text);
  if (word == "true" || word == "yes" || word == "on") return nlohmann::json(true);
  if (word == "false" || word == "no" || word == "off") return nlohmann::json(false);
  return std::nullopt;
}

absl::StatusOr<nlohmann::json> BareScalarValue(const std::string& text, const std::string& key) {
  if (const auto keyword = KeywordValue(text)) return *keyword;
  std::string_view magnitude = text;
  if (text.starts_with('-') || text.starts_with('+')) magnitude.remove_prefix(1);
  if (absl::EqualsIgnoreCase(magnitude, ".inf") || absl::EqualsIgnoreCase(magnitude, ".nan")) {
    return BadInput(key, " is ", text, "; a number here must be finite");
  }
  const std::string digits = absl::StrReplaceAll(text, {{"_", ""}});
  double real = 0;
  if (magnitude.starts_with('_') || text.find_first_not_of("0123456789+-._eE") != text.npos ||
      !absl::SimpleAtod(digits, &real)) {
    return nlohmann::json(text);
  }
  int64_t whole = 0;
  if (absl::SimpleAtoi(digits, &whole)) return nlohmann::json(whole);
  if (std::isfinite(real) && digits.find_first_of(".eE") != digits.npos) {
    return nlohmann::json(real);
  }
  return BadInput(key, " is ", Quoted(text), ", which is too large a number");
}

class JsonConverter {
 public:
  absl::StatusOr<nlohmann::json> Convert(const YAML::Node& node, const std::string& key,
                                         int depth) {
    // Aliases can form a cycle, or multiply a small file.
    constexpr int kMostDepth = 32;
    constexpr int64_t kMostBytes = 1 << 20;
    bytes_ += std::ssize(key) + std::ssize(node.Scalar());
    if (depth > kMostDepth || bytes_ > kMostBytes) {
      return BadInput(Quoted(key), " is too large, or nested too deeply");
    }
    if (node.IsMap()) return ConvertMap(node, key, depth);
    if (node.IsScalar()) return ConvertScalar(node, key);
    if (!node.IsSequence()) return nlohmann::json();
    nlohmann::json list = nlohmann::json::array();
    for (const auto& item : node) {
      CLEAVE_ASSIGN_OR_RETURN(list.emplace_back(), Convert(item, key, depth + 1));
    }
    return list;
  }

 private:
  static absl::StatusOr<nlohmann::json> ConvertScalar(const YAML::Node& node,
                                                      const std::string& key) {
    if (!IsText(node.Scalar())) return BadInput(key, " is not UTF-8 text");
    // yaml-cpp tags a bare scalar "?", and a quoted one "!".
    if (node.Tag() == "?") return BareScalarValue(node.Scalar(), key);
    if (node.Tag() == "!" || node.Tag() == "tag:yaml.org,2002:str") {
      return nlohmann::json(node.Scalar());
    }
    return BadInput(key, " has the tag ", Quoted(node.Tag()), "; give a plain value");
  }

  absl::StatusOr<nlohmann::json> ConvertMap(const YAML::Node& node, const std::string& key,
                                            int depth) {
    nlohmann::json map = nlohmann::json::object();
    for (const auto& entry : node) {
      const std::string& name = entry.first.Scalar();
      if (!entry.first.IsScalar() || !IsText(name)) {
        return BadInput(key, " has a key that is ", Describe(entry.first), "; it must be a name");
      }
      const std::string inner = absl::StrCat(key, ".", Printable(name));
      if (entry.second.IsNull() && entry.first.Tag() == "?" && absl::StrContains(name, ':')) {
        return BadInput(inner, " has no value; put a space after the colon");
      }
      if (map.contains(name)) return BadInput("key '", inner, "' is repeated");
      CLEAVE_ASSIGN_OR_RETURN(map[name], Convert(entry.second, inner, depth + 1));
    }
    return map;
  }

  int64_t bytes_ = 0;
};

bool NeedsNoQuotes(const std::string& key) {
  return !key.empty() && absl::ascii_isalpha(key[0]) && !KeywordValue(key) &&
         std::ranges::all_of(key, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

}  // namespace

absl::StatusOr<nlohmann::json> YamlToJson(const YAML::Node& value, const std::string& key) {
  return JsonConverter().Convert(value, key, 0);
}

void EmitJson(const nlohmann::json& value, YAML::Emitter& out) {
  if (value.is_object()) {
    out << YAML::Flow << YAML::BeginMap;
    for (const auto& [key, item] : value.items()) {
      out << YAML::Key << (NeedsNoQuotes(key) ? YAML::Auto : YAML::DoubleQuoted) << key
          << YAML::Value;
      EmitJson(item, out);
    }
    out << YAML::EndMap;
  } else if (value.is_array()) {
    out << YAML::Flow << YAML::BeginSeq;
    for (const nlohmann::json& item : value) EmitJson(item, out);
    out << YAML::EndSeq;
  } else if (value.is_string()) {
    out << YAML::DoubleQuoted << value.get<std::string>();
  } else if (value.is_number_float()) {
    const std::string text = ShortestForm(value.get<double>());
    out << (absl::StrContains(text, '.') ? text : text + ".0");
  } else if (value.is_null()) {
    out << YAML::LowerNull << YAML::Null;
  } else {
    out << value.dump();
  }
}

std::string ShortestForm(double value) {
  std::array<char, 32> buffer{};
  char* const begin = buffer.data();
  constexpr int kLongestFixed = 20;
  const auto fixed = std::to_chars(begin, begin + kLongestFixed, value, std::chars_format::fixed);
  if (fixed.ec == std::errc()) return {begin, fixed.ptr};
  std::string text(begin, std::to_chars(begin, begin + buffer.size(), value).ptr);
  const size_t exponent = text.find('e');
  if (exponent != std::string::npos && !absl::StrContains(text, '.')) text.insert(exponent, ".0");
  return text;
}

}  // namespace cleave
