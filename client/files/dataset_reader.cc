#include "client/files/dataset_reader.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "client/files/column_kinds.h"
#include "client/files/columns.h"
#include "client/files/file_system.h"
#include "client/files/npy_file.h"
#include "client/files/split_columns.h"
#include "common/columns/columns.h"
#include "common/columns/times.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> FilesOf(const Manifest& manifest, const ForeignGraph& graph) {
  std::vector<fs::path> files = graph.files;
  const auto add = [&](const TableSource& source) {
    files.insert(files.end(), source.files.begin(), source.files.end());
    if (!source.feature_file.empty()) files.push_back(source.feature_file);
  };
  std::ranges::for_each(manifest.nodes, add);
  std::ranges::for_each(manifest.edges, add);
  std::ranges::for_each(manifest.targets, add);
  return files;
}

// Raise this when a change to the readers makes the same files give another dataset, so that they
// are imported again.
constexpr char kReaderVersion[] = "5\n";
// In a fingerprint, it lies between the hash and the edges' split column, if one was chosen.
constexpr std::string_view kSplitMark = " split by ";

absl::StatusOr<std::string> Fingerprint(const Manifest& manifest, const ReadOptions& options,
                                        const ForeignGraph& graph) {
  std::string identity = kReaderVersion + manifest.text + graph.layout + options.format +
                         (options.undirected ? "\nundirected" : "");
  // The names of partitions' folders are data too.
  const auto append_partitions = [&](const TableSource& source) {
    for (const fs::path& file : source.files) {
      for (const auto& [key, value] : source.PartitionOf(file))
        absl::StrAppend(&identity, "\n", key, "=", value);
    }
  };
  std::ranges::for_each(manifest.nodes, append_partitions);
  std::ranges::for_each(manifest.edges, append_partitions);
  std::ranges::for_each(manifest.targets, append_partitions);
  for (const fs::path& file : FilesOf(manifest, graph)) {
    CLEAVE_ASSIGN_OR_RETURN(const std::string version, FileVersion(file));
    absl::StrAppend(&identity, "\n", file.filename().string(), " ", version);
  }
  return absl::StrCat(absl::Hex(std::hash<std::string>()(identity), absl::kZeroPad16));
}

// Refuses a column called `remove`, which would otherwise be ignored and its rows added.
template <typename Source>
absl::Status CheckNoColumnRemoves(const std::vector<Source>& sources) {
  for (const Source& source : sources) {
    for (const fs::path& file : source.files) {
      CLEAVE_ASSIGN_OR_RETURN(const auto table, source.Open(file));
      CLEAVE_ASSIGN_OR_RETURN(const int column, table->Find("remove"));
      if (column == kNoColumn) continue;
      return BadInput(table->name(),
                      ": a column 'remove' removes nothing; put those rows in a file of their own, "
                      "with 'remove: true' in dataset.yaml");
    }
  }
  return absl::OkStatus();
}

// Gives an entry of an append the foreign keys of its type, as the dataset spells them.
void InheritKeys(const v1::Dataset& dataset, int vertex_type, TableSource& source) {
  for (const v1::EdgeType* key : KeysOf(dataset, vertex_type)) {
    const std::string& name = key->key_column();
    const auto given = std::ranges::find_if(source.references, [&](const auto& reference) {
      return absl::EqualsIgnoreCase(reference.first, name);
    });
    if (given != source.references.end()) {
      if (source.time_from == given->first) source.time_from = name;
      auto renamed = source.references.extract(given);
      renamed.key() = name;
      source.references.insert(std::move(renamed));
    } else if (!HasName(source.ignored, name)) {
      source.references[name] = {dataset.vertex_types(key->to()).name(), /*inherited=*/true};
    }
    // The store names the times that a key gives after that key's edges.
    const v1::Column* time = source.StoredTime();
    if (time != nullptr && time->name() == key->name()) source.time_from = name;
  }
}

// Tells an entry of an append what its vertex type has.
void ConformVertices(const v1::Dataset& dataset, TableSource& source) {
  source.appends = true;
  for (int index = 0; index < dataset.vertex_types_size(); ++index) {
    const v1::VertexType& type = dataset.vertex_types(index);
    const bool implied =
        dataset.vertex_types_size() == 1 || (source.of_targets && type.targets() > 0);
    if (type.name() != source.type && !(source.type.empty() && implied)) continue;
    source.stores_several_splits = !type.split_columns().empty();
    if (source.of_targets) {
      source.type = type.name();
    } else {
      source.stored_columns = ColumnsOf(type);
      InheritKeys(dataset, index, source);
    }
  }
}

// Tells an entry of an append what its edge types have.
void ConformEdges(const v1::Dataset& dataset, EdgeSource& source) {
  source.appends = true;
  // The type's own columns come first, under the names that its files have for them.
  const std::string prefix = EdgeColumnNames::Prefix(source.type);
  for (v1::Column column : dataset.edge_features().columns()) {
    if (prefix.empty() || !column.name().starts_with(prefix)) continue;
    column.set_name(column.name().substr(prefix.size()));
    *source.stored_columns.Add() = std::move(column);
  }
  source.stored_columns.MergeFrom(dataset.edge_features().columns());
  if (source.stored_columns.empty() && !source.feature_columns) {
    source.feature_columns.emplace();
    source.chose_features = false;
  }
  bool has_ids = false;
  bool has_rows = false;
  for (const v1::EdgeType& type : dataset.edge_types()) {
    if (!source.type.empty() && type.name() != source.type) continue;
    has_ids = has_ids || type.has_ids();
    has_rows = has_rows || type.has_rows();
  }
  if (!has_ids) source.unstored_roles.emplace_back("id");
  if (!has_rows) source.unstored_roles.emplace_back("label");
}

}  // namespace

std::string EdgeSplitIn(std::string_view fingerprint) {
  // The lines before the last are a path.
  fingerprint.remove_prefix(fingerprint.rfind('\n') + 1);
  const size_t mark = fingerprint.find(kSplitMark);
  return mark == std::string_view::npos ? ""
                                        : std::string(fingerprint.substr(mark + kSplitMark.size()));
}

std::vector<const v1::EdgeType*> KeysOf(const v1::Dataset& dataset, int vertex_type) {
  std::vector<const v1::EdgeType*> keys;
  for (const v1::EdgeType& type : dataset.edge_types()) {
    if (IsForeignKey(type) && type.from() == vertex_type) keys.push_back(&type);
  }
  return keys;
}

absl::StatusOr<DatasetFiles> DatasetFiles::Open(const fs::path& path, const ReadOptions& options) {
  CLEAVE_ASSIGN_OR_RETURN(const fs::path resolved, ResolvePath(path));
  DatasetFiles files;
  CLEAVE_RETURN_IF_ERROR(CatchListingErrors([&] { return files.Find(resolved, options); }));
  return files;
}

absl::Status DatasetFiles::Find(const fs::path& path, const ReadOptions& options) {
  if (!options.format.empty() || HasForeignFormat(path)) {
    manifest_.graph = {.path = path, .format = options.format};
  } else {
    CLEAVE_ASSIGN_OR_RETURN(manifest_, ReadManifest(path, options.of_changes));
  }
  for (EdgeSource& source : manifest_.edges) source.undirected |= options.undirected;
  if (manifest_.graph) {
    manifest_.graph->undirected |= options.undirected;
    CLEAVE_ASSIGN_OR_RETURN(graph_, OpenForeignGraph(*manifest_.graph, manifest_));
    graph_bytes_ = graph_.Bytes();
  }
  if (options.of_changes) {
    CLEAVE_RETURN_IF_ERROR(CheckNoColumnRemoves(manifest_.nodes));
    CLEAVE_RETURN_IF_ERROR(CheckNoColumnRemoves(manifest_.edges));
    CLEAVE_RETURN_IF_ERROR(CheckNoColumnRemoves(manifest_.targets));
  }
  CLEAVE_ASSIGN_OR_RETURN(fingerprint_, Fingerprint(manifest_, options, graph_));
  if (options.split.empty()) return absl::OkStatus();
  bool splits_edges = false;
  for (EdgeSource& source : manifest_.edges) {
    CLEAVE_ASSIGN_OR_RETURN(const bool has_it, PreferSplitColumn(source, options.split));
    splits_edges = splits_edges || has_it;
  }
  if (splits_edges) absl::StrAppend(&fingerprint_, kSplitMark, Printable(options.split));
  return absl::OkStatus();
}

std::vector<fs::path> DatasetFiles::paths() const { return FilesOf(manifest_, graph_); }

void DatasetFiles::ConformTo(const v1::Dataset& dataset) {
  for (const v1::VertexType& type : dataset.vertex_types()) {
    manifest_.stored_integer_ids[type.name()] = !type.text_ids();
  }
  for (TableSource& source : manifest_.nodes) ConformVertices(dataset, source);
  for (TableSource& source : manifest_.targets) ConformVertices(dataset, source);
  for (EdgeSource& source : manifest_.edges) ConformEdges(dataset, source);
}

bool DatasetFiles::LabelsEdges() const {
  for (const EdgeSource& source : manifest_.edges) {
    if (!source.value_columns.empty()) return true;
    for (const fs::path& file : source.files) {
      const auto table = source.Open(file);
      const absl::StatusOr<Roles> roles = table.ok() ? FindRoles(**table, source) : table.status();
      if (roles.ok() && roles->at("label") != kNoColumn) return true;
    }
  }
  return graph_.may_label_edges;
}

int64_t DatasetFiles::LeastVertices() const {
  int64_t vertices = 0;
  for (const TableSource& source : manifest_.nodes) {
    if (!source.feature_file.empty()) {
      if (const auto npy = NpyFile::Open(Input(source.feature_file)); npy.ok())
        vertices += npy->rows();
      continue;
    }
    for (const fs::path& file : source.files) {
      const auto table = source.Open(file);
      if (table.ok()) vertices += (*table)->StatedRows();
    }
  }
  return vertices;
}

absl::Status DatasetFiles::Read(const ChunkSink& send, const Note& note) const {
  std::ranges::for_each(manifest_.notes, note);
  const ChunkSink sink = NotingSeparateAccents(send, note);
  CLEAVE_RETURN_IF_ERROR(SendVertexTables(manifest_, sink, note));
  // Targets come after the last vertex and before the first edge, which one graph file may hold.
  bool sent_targets = false;
  const auto send_targets = [&] {
    if (std::exchange(sent_targets, true)) return absl::OkStatus();
    return SendTargetTables(manifest_, sink, note);
  };
  const ChunkSink graph_sink = [&](const v1::ImportDatasetRequest& request) {
    if (request.has_edges()) CLEAVE_RETURN_IF_ERROR(send_targets());
    return sink(request);
  };
  if (manifest_.graph) {
    CLEAVE_RETURN_IF_ERROR(graph_.send({.sink = graph_sink,
                                        .note = note,
                                        .with_vertices = manifest_.nodes.empty(),
                                        .undirected = manifest_.graph->undirected,
                                        .file_bytes = graph_bytes_}));
  }
  CLEAVE_RETURN_IF_ERROR(send_targets());
  return SendEdgeTables(manifest_, sink, note);
}

}  // namespace cleave
