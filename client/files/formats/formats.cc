#include "client/files/formats/formats.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "client/files/formats/edge_list_header.h"
#include "client/files/formats/readers.h"
#include "client/files/paths.h"
#include "client/files/refusals.h"
#include "client/files/yaml_file.h"
#include "common/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

struct Format {
  std::string_view name;
  decltype(&OpenOgb) open;
  bool has_splits = false;
  bool has_features = false;
};

constexpr auto kFormats = std::to_array<Format>({{"ogb", OpenOgb, true, true},
                                                 {"dgl", OpenDglCsv, false, true},
                                                 {"graphbolt", OpenGraphBolt, true, true},
                                                 {"snap", OpenSnap},
                                                 {"mtx", OpenMatrixMarket},
                                                 {"metis", OpenMetis}});
constexpr std::string_view kPickle = "pickle";
constexpr std::string_view kMarkup = "markup";
constexpr std::string_view kOneFile = "one file";  // A folder that stands for the graph in it.

// KONECT names its edge lists "out.NAME".
bool IsKonect(const fs::path& path) {
  if (!PlainName(path).native().starts_with("out.")) return false;
  absl::StatusOr<LineReader> lines = LineReader::Open(Input(path));
  return lines.ok() &&
         ReadEdgeListHeader(*lines).value_or(EdgeListHeader()).konect_weights.has_value();
}

// Other programs have files of these names too.
std::string_view FormatOfYaml(const fs::path& yaml) {
  if (!IsFile(yaml)) return "";
  const std::string text = ReadYamlText(yaml).value_or("");
  const absl::StatusOr<YAML::Node> root = ParseYaml(text);
  // Its reader says what is wrong with a broken one.
  if (yaml.filename() == "meta.yaml") {
    const bool broken = !root.ok() && absl::StrContains(text, "edge_data:");
    return broken || (root.ok() && Field(*root, "edge_data").IsSequence()) ? "dgl" : "";
  }
  if (!root.ok()) return absl::StrContains(text, "feature_data:") ? "graphbolt" : "";
  return Field(Field(*root, "graph"), "nodes").IsSequence() ||
                 Field(*root, "graph_topology").IsMap()
             ? "graphbolt"
             : "";
}

std::string_view FormatOfFile(const fs::path& path) {
  const fs::path name = PlainName(path);
  if (name == "meta.yaml" || name == "metadata.yaml") return FormatOfYaml(path);
  const auto ends_in = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::count(endings, name.extension().string()) > 0;
  };
  if (!CheckNotMarkup(path).ok()) return kMarkup;
  if (ends_in({".zip"})) return "ogb";
  if (ends_in({".mtx", ".mm"})) return "mtx";
  if (ends_in({".graph", ".metis", ".mgraph"})) return "metis";
  if (ends_in({".pt", ".pth", ".pkl", ".pickle", ".gpickle"})) return kPickle;
  // One of a folder's tables would import without the other.
  if (name.stem() == "nodes" || name.stem() == "edges") return "";
  return ends_in({".txt", ".edges", ".edgelist", ".el"}) || IsKonect(path) ? "snap" : "";
}

// The graph of a folder that has no tables and just one file that is surely a graph. Else empty.
fs::path OnlyGraphIn(const fs::path& folder) {
  for (const char* stem : {"nodes", "edges"}) {
    const absl::StatusOr<TableFiles> tables = FindTableFiles(folder, stem);
    if (!tables.ok() || !tables->found.empty()) return {};
  }
  std::vector<fs::path> graphs;
  for (const FileEntry& entry : ListFolder(folder)) {
    const fs::path name = PlainName(entry.path);
    if (!entry.is_file || name.native().starts_with('.') || name.extension() == ".txt") continue;
    const std::string_view format = FormatOfFile(entry.path);
    if (format == "snap" || format == "mtx" || format == "metis" || format == kMarkup) {
      graphs.push_back(entry.path);
    }
  }
  return graphs.size() == 1 ? graphs[0] : fs::path();
}

std::string_view FormatOfFolder(const fs::path& folder) {
  for (const char* name : {"meta.yaml", "metadata.yaml"}) {
    if (const std::string_view format = FormatOfYaml(folder / name); !format.empty()) return format;
  }
  const absl::StatusOr<TableFiles> edges = FindTableFiles(folder, "edges");
  if (!edges.ok() || !edges->found.empty()) return "";
  if (IsOgbRaw(folder / "raw") || IsOgbRaw(folder)) return "ogb";
  if (!Expand(folder, "processed/*.pt").empty()) return kPickle;
  return OnlyGraphIn(folder).empty() ? "" : kOneFile;
}

std::string_view FormatOf(const fs::path& path) {
  if (IsFolder(path)) return FormatOfFolder(path);
  return IsFile(path) ? FormatOfFile(path) : "";
}

}  // namespace

int64_t ForeignGraph::Bytes() const {
  int64_t bytes = 0;
  for (const fs::path& file : files) bytes += LookUp(file).bytes;
  return bytes;
}

bool HasForeignFormat(const fs::path& path) {
  return !IsFile(path / "dataset.yaml") && !IsFile(path / "dataset.yml") && !FormatOf(path).empty();
}

absl::StatusOr<ForeignGraph> OpenForeignGraph(const GraphSource& source, Manifest& manifest) {
  const std::string name = Printable(source.path.string());
  if (!IsFile(source.path) && !IsFolder(source.path)) return BadInput("no file matches ", name);
  const std::string wanted = source.format.empty() ? std::string(FormatOf(source.path))
                                                   : absl::AsciiStrToLower(source.format);
  if (IsFile(source.path)) CLEAVE_RETURN_IF_ERROR(CheckNotMarkup(source.path));
  if (wanted == kOneFile && source.format.empty()) {
    GraphSource file = source;
    file.path = OnlyGraphIn(source.path);
    return OpenForeignGraph(file, manifest);
  }
  if (wanted == kPickle) {
    return BadInput(name, ": ", kPickled,
                    "If you trust it, load it in Python and pass the Data or HeteroData on: "
                    "cleave.import_dataset(data, name=NAME)");
  }
  const auto* format = std::ranges::find(kFormats, wanted, &Format::name);
  if (format == kFormats.end()) {
    const auto append_name = [](std::string* out, const Format& known) { *out += known.name; };
    return BadInput(name, ": the format ",
                    wanted.empty() ? "is not evident" : "is " + Quoted(wanted), "; give one of ",
                    absl::StrJoin(kFormats, ", ", append_name));
  }
  if (!source.split.empty() && !format->has_splits) {
    return BadInput(name, ": 'split' is only for ogb and graphbolt");
  }
  if ((source.features || source.edge_features) && !format->has_features) {
    return BadInput(name, ": ", format->name, " has no features; add a table under 'nodes'");
  }
  return format->open(source, manifest);
}

}  // namespace cleave
