#include "client/files/dataset_reader.h"

#include <algorithm>
#include <vector>

#include "client/files/file_system.h"
#include "client/files/npy_file.h"
#include "common/columns/columns.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> FilesOf(const Manifest& manifest, const ForeignGraph& graph) {
  std::vector<fs::path> files = graph.files;
  for (const VertexSource& source : manifest.nodes) {
    files.insert(files.end(), source.files.begin(), source.files.end());
    if (!source.feature_file.empty()) files.push_back(source.feature_file);
  }
  for (const EdgeSource& source : manifest.edges) {
    files.insert(files.end(), source.files.begin(), source.files.end());
  }
  return files;
}

// Raise this when a change to the readers makes the same files give another dataset, so that they
// are imported again.
constexpr char kReaderVersion[] = "3\n";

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

}  // namespace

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
  }
  CLEAVE_ASSIGN_OR_RETURN(fingerprint_, Fingerprint(manifest_, options, graph_));
  return absl::OkStatus();
}

std::vector<fs::path> DatasetFiles::paths() const { return FilesOf(manifest_, graph_); }

void DatasetFiles::ConformTo(const v1::Dataset& dataset) {
  for (VertexSource& source : manifest_.nodes) {
    source.appends = true;
    for (const v1::VertexType& type : dataset.vertex_types()) {
      const bool only = source.type.empty() && dataset.vertex_types_size() == 1;
      if (only || type.name() == source.type) source.stored_columns = ColumnsOf(type);
    }
  }
}

int64_t DatasetFiles::LeastVertices() const {
  int64_t vertices = 0;
  for (const VertexSource& source : manifest_.nodes) {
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
  if (manifest_.graph) {
    CLEAVE_RETURN_IF_ERROR(graph_.send({.sink = sink,
                                        .note = note,
                                        .with_vertices = manifest_.nodes.empty(),
                                        .undirected = manifest_.graph->undirected,
                                        .file_bytes = graph_bytes_}));
  }
  return SendEdgeTables(manifest_, sink, note);
}

}  // namespace cleave
