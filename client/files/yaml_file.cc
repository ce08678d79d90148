#include "client/files/yaml_file.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <functional>
#include <set>
#include <sstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "arrow/buffer.h"
#include "arrow/filesystem/filesystem.h"
#include "arrow/io/interfaces.h"
#include "client/files/file_system.h"
#include "client/files/text.h"
#include "common/status.h"
#include "yaml-cpp/eventhandler.h"

namespace cleave {
namespace {

constexpr size_t kMaxYamlBytes = size_t{1} << 20;

class ScalarCounter : public YAML::EventHandler {
 public:
  void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t,
                const std::string&) override {
    ++scalars;
  }
  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
  void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
  void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                       YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                  YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}

  int scalars = 0;
};

// YAML::Load ignores what follows the first document, and YAML::LoadAll never returns from a stray
// comma. So this reads a few documents and no more.
bool HasMoreAfterFirstDocument(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  ScalarCounter first;
  ScalarCounter rest;
  return parser.HandleNextDocument(first) && parser.HandleNextDocument(rest) &&
         (rest.scalars > 0 || parser.HandleNextDocument(rest));
}

// Calls `visit` once for each map in a document, inner ones first. Aliases may form cycles.
void ForEachMap(const YAML::Node& node, std::set<std::pair<int, bool>>& seen,
                const std::function<void(const YAML::Node&)>& visit) {
  if (!node.IsMap() && !node.IsSequence()) return;
  if (!seen.emplace(node.Mark().pos, node.IsMap()).second) return;
  for (const auto& child : node) ForEachMap(node.IsMap() ? child.second : child, seen, visit);
  if (node.IsMap()) visit(node);
}

// Gives a map the entries that its key "<<" stands for, as PyYAML does and yaml-cpp does not.
// `allowance` is how many more entries may be looked at, since merges of merges multiply.
void Merge(YAML::Node map, int& allowance) {
  std::set<std::string> keys;
  std::vector<YAML::Node> sources;
  for (const auto& entry : map) {
    keys.insert(entry.first.Scalar());
    if (entry.first.Scalar() != "<<") continue;
    if (!entry.second.IsSequence()) sources.push_back(entry.second);
    for (size_t i = 0; entry.second.IsSequence() && i < entry.second.size(); ++i) {
      sources.push_back(entry.second[i]);
    }
  }
  for (const YAML::Node& source : sources) {
    if (!source.IsMap() || source.is(map))
      throw YAML::Exception(map.Mark(), "'<<' must name other maps");
    for (const auto& entry : source) {
      if (--allowance < 0) throw YAML::Exception(map.Mark(), "'<<' merges too many keys");
      if (keys.insert(entry.first.Scalar()).second) map.force_insert(entry.first, entry.second);
    }
  }
  while (map.remove("<<")) {
  }
}

// Whether `word` could be a slip for `name`: two thirds of their letters are common to both, in
// the same order.
bool CouldBeSlipFor(std::string_view word, std::string_view name) {
  std::vector<size_t> common(name.size() + 1);  // With each prefix of `name`.
  for (const char letter : word) {
    size_t diagonal = 0;
    for (size_t i = 0; i < name.size(); ++i) {
      const bool same = absl::ascii_tolower(letter) == absl::ascii_tolower(name[i]);
      const size_t length = same ? diagonal + 1 : std::max(common[i], common[i + 1]);
      diagonal = std::exchange(common[i + 1], length);
    }
  }
  return 3 * common.back() >= word.size() + name.size();
}

arrow::Result<std::string> ReadStart(const Location& location, int64_t bytes) {
  ARROW_ASSIGN_OR_RAISE(const auto file, location.system->OpenInputStream(location.path));
  ARROW_ASSIGN_OR_RAISE(const auto start, file->Read(bytes));
  return start->ToString();
}

absl::StatusOr<std::string> ReadStart(const std::filesystem::path& path, int64_t bytes) {
  if (IsUri(path)) {
    CLEAVE_ASSIGN_OR_RETURN(const Location location, Locate(path));
    const arrow::Result<std::string> text = ReadStart(location, bytes);
    if (!text.ok()) return BadInput("cannot be read: ", Printable(text.status().message()));
    return *text;
  }
  // Arrow's local files must be seekable, and a job may come through a pipe.
  std::ifstream file(path, std::ios::binary);
  std::string text(bytes, '\0');
  if (!file || file.read(text.data(), bytes).bad()) {
    return BadInput("cannot be read: ", std::strerror(errno));
  }
  text.resize(file.gcount());
  return text;
}

}  // namespace

absl::StatusOr<std::string> ReadYamlText(const std::filesystem::path& path) {
  CLEAVE_ASSIGN_OR_RETURN(const std::string text, ReadStart(path, kMaxYamlBytes + 1));
  if (text.size() > kMaxYamlBytes) return BadInput("is over 1 MiB, the limit for a YAML file");
  // A lone CR ends a line in YAML, but not in yaml-cpp.
  return absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
}

absl::StatusOr<YAML::Node> ParseYaml(const std::string& text) {
  int line_number = 0;
  int first_tab_indent = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++line_number;
    if (!IsText(line)) return BadInput("line ", line_number, " ", kNotUtf8);
    // As in text copied from a web page.
    if (!absl::StrContains(line, '#') &&
        (absl::StrContains(line, ":\u00a0") || line.starts_with("\u00a0"))) {
      return BadInput("line ", line_number, " has a no-break space where YAML needs a plain one");
    }
    const size_t indent = line.find_first_not_of(" \t\r");
    if (first_tab_indent == 0 && indent != std::string_view::npos &&
        absl::StrContains(line.substr(0, indent), '\t')) {
      first_tab_indent = line_number;
    }
  }
  try {
    if (HasMoreAfterFirstDocument(text)) {
      return BadInput("has more after its first YAML document; look for a stray '---' or ','");
    }
    YAML::Node root = YAML::Load(text);
    std::set<std::pair<int, bool>> seen;
    constexpr int kMostMergedEntries = 100'000;  // Nested merge keys can multiply a small file.
    int allowance = kMostMergedEntries;
    ForEachMap(root, seen, [&](const YAML::Node& map) { Merge(map, allowance); });
    return root;
  } catch (const YAML::Exception& error) {
    if (first_tab_indent != 0) {
      return BadInput("line ", first_tab_indent, " is indented with a tab; YAML needs spaces");
    }
    return BadInput("line ", error.mark.line + 1, ", column ", error.mark.column + 1,
                    " is not valid YAML: ", Printable(error.msg));
  }
}

void SpellOutNulls(const YAML::Node& root, std::string_view text, const std::string& key) {
  absl::ConsumePrefix(&text, "\xef\xbb\xbf");  // yaml-cpp counts from after a byte-order mark.
  const auto spell = [&](YAML::Node node) {
    if (!node.IsNull()) return;
    const std::string_view rest = text.substr(std::min<size_t>(node.Mark().pos, text.size()));
    for (const char* word : {"null", "Null", "NULL", "~"}) {
      if (rest.starts_with(word)) node = word;
    }
  };
  std::set<std::pair<int, bool>> seen;
  ForEachMap(root, seen, [&](const YAML::Node& map) {
    for (const auto& entry : map) {
      if (entry.second.IsSequence()) {
        for (const auto& item : entry.second) spell(item);
      } else if (absl::EqualsIgnoreCase(entry.first.Scalar(), key)) {
        spell(entry.second);
      }
    }
  });
}

std::string Describe(const YAML::Node& node) {
  if (node.IsScalar()) return Quoted(node.Scalar());
  if (node.IsSequence()) return "a list";
  return node.IsMap() ? "a map" : "empty";
}

void LowerKeys(const YAML::Node& map) {
  if (!map.IsMap()) return;
  for (auto entry : map) {
    if (entry.first.IsScalar()) entry.first = absl::AsciiStrToLower(entry.first.Scalar());
  }
}

YAML::Node Field(const YAML::Node& map, const std::string& key) {
  return map.IsMap() && map[key] ? map[key] : YAML::Node();
}

absl::StatusOr<std::string> Word(const YAML::Node& value, std::string_view key) {
  if (value.IsScalar() && !value.Scalar().empty()) return value.Scalar();
  return BadInput("'", key, "' is ", Describe(value), "; it must be a name");
}

absl::StatusOr<std::vector<std::string>> Words(const YAML::Node& value, std::string_view key) {
  std::vector<std::string> words;
  if (!value.IsSequence()) {
    CLEAVE_ASSIGN_OR_RETURN(words.emplace_back(), Word(value, key));
    return words;
  }
  for (const auto& item : value) {
    CLEAVE_ASSIGN_OR_RETURN(words.emplace_back(), Word(item, key));
  }
  return words;
}

absl::Status UnknownKey(std::string_view key, std::span<const std::string> known,
                        std::string_view prefix) {
  const std::string shown = Quoted(absl::StrCat(prefix, key));
  if (absl::StrContains(key, ':')) {
    return BadInput("unknown key ", shown, "; put a space after the colon");
  }
  const std::string& nearest = Nearest(key, known);
  const std::string advice = CouldBeSlipFor(key, nearest)
                                 ? absl::StrCat("did you mean '", prefix, nearest, "'? The")
                                 : "the";
  return BadInput("unknown key ", shown, "; ", advice,
                  " keys here are: ", absl::StrJoin(known, ", "));
}

absl::Status CheckKeys(const YAML::Node& map, std::span<const std::string> known,
                       std::string_view prefix) {
  std::set<std::string> seen;
  for (const auto& entry : map) {
    const std::string& key = entry.first.Scalar();
    if (std::ranges::find(known, key) == known.end()) return UnknownKey(key, known, prefix);
    if (!seen.insert(key).second) {
      return BadInput("key '", prefix, key, "' is repeated on line ", entry.first.Mark().line + 1);
    }
  }
  return absl::OkStatus();
}

}  // namespace cleave
