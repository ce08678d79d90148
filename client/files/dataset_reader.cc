#include "client/files/dataset_reader.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <optional>
#include <vector>

#include "client/files/columns.h"
#include "client/files/label_values.h"
#include "client/files/npy_file.h"
#include "client/files/row_run.h"
#include "client/files/table.h"
#include "client/files/text.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

// The change time moves with every write, even one that restores the modification time.
absl::Status AppendIdentity(const fs::path& path, std::string& identity) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) {
    return BadInput(Printable(path.string()), ": cannot be read: ", std::strerror(errno));
  }
  absl::StrAppend(&identity, "\n", path.filename().string(), " ", file.st_ino, " ", file.st_size,
                  " ", file.st_mtim.tv_sec, ".", file.st_mtim.tv_nsec, " ", file.st_ctim.tv_sec,
                  ".", file.st_ctim.tv_nsec);
  return absl::OkStatus();
}

absl::StatusOr<std::string> Fingerprint(const Manifest& manifest) {
  std::vector<fs::path> files;
  for (const VertexSource& source : manifest.nodes) {
    files.insert(files.end(), source.files.begin(), source.files.end());
    if (!source.feature_file.empty()) files.push_back(source.feature_file);
  }
  for (const EdgeSource& source : manifest.edges) {
    files.insert(files.end(), source.files.begin(), source.files.end());
  }
  std::string identity = manifest.text;
  for (const fs::path& file : files) CLEAVE_RETURN_IF_ERROR(AppendIdentity(file, identity));
  return absl::StrCat(absl::Hex(std::hash<std::string>()(identity), absl::kZeroPad16));
}

std::vector<int> ColumnsOf(const Roles& roles) {
  std::vector<int> columns;
  columns.reserve(roles.size());
  for (const auto& [role, column] : roles) columns.push_back(column);
  return columns;
}

// Fills in what vertex and edge chunks have in common.
template <typename Chunk>
absl::Status StartChunk(const Table& table, const TableSource& source, const Roles& roles,
                        const RowRun& run, Chunk& chunk) {
  v1::RowOrigin& origin = *chunk.mutable_origin();
  origin.set_file(table.name());
  origin.set_first_row(run.first_row());
  for (const auto& [role, column] : roles) {
    if (column == kNoColumn || table.columns()[column].name == role) continue;
    (*origin.mutable_column_names())[role] = Printable(table.columns()[column].name);
  }
  chunk.set_type(source.type);
  chunk.set_rows(run.rows());
  chunk.set_remove(source.remove);
  if (source.split) chunk.mutable_splits()->assign(run.rows(), static_cast<char>(*source.split));
  if (roles.at("split") == kNoColumn) return absl::OkStatus();
  return run.Splits(roles.at("split"), *chunk.mutable_splits());
}

// Sends the vertices of one type.
class VertexTypeReader {
 public:
  explicit VertexTypeReader(const ChunkSink& sink) : sink_(sink) {}

  absl::Status Read(const std::vector<const VertexSource*>& sources) {
    CLEAVE_ASSIGN_OR_RETURN(const auto found_columns, FindFeatureColumns(sources));
    CLEAVE_ASSIGN_OR_RETURN(label_values_, LabelValues::Find(sources));
    for (const VertexSource* source : sources) {
      if (source->feature_file.empty()) continue;
      absl::StrAppend(&npy_names_, npy_names_.empty() ? "" : ", ",
                      Printable(source->feature_file.filename().string()));
    }
    for (const VertexSource* source : sources) {
      npy_.reset();
      rows_for_npy_ = 0;
      feature_names_ = source->feature_columns.value_or(found_columns);
      if (source->remove) feature_names_.clear();
      if (!source->feature_file.empty()) {
        CLEAVE_ASSIGN_OR_RETURN(npy_, NpyFile::Open(source->feature_file));
        feature_names_.clear();
      }
      for (const fs::path& file : source->files) CLEAVE_RETURN_IF_ERROR(ReadFile(*source, file));
      if (npy_ && npy_->rows() != rows_for_npy_) {
        return BadInput(npy_->name(), ": has ", npy_->rows(), " rows but ",
                        Printable(source->files[0].string()),
                        source->files.size() > 1 ? " and the files after it have " : " has ",
                        rows_for_npy_, "; it must have one for each, in the same order");
      }
    }
    if (sent_any_) return absl::OkStatus();
    v1::ImportDatasetRequest declaration;
    v1::VertexChunk& chunk = *declaration.mutable_vertices();
    chunk.mutable_origin()->set_file(Printable(sources[0]->files[0].string()));
    chunk.set_type(sources[0]->type);
    chunk.mutable_ids()->set_kind(v1::ValueColumn::KIND_UNTYPED);
    return sink_(declaration);
  }

 private:
  absl::Status ReadFile(const VertexSource& source, const fs::path& file) {
    CLEAVE_ASSIGN_OR_RETURN(const auto table, Table::Open(file, source.columns));
    CLEAVE_ASSIGN_OR_RETURN(const Roles roles, FindRoles(*table, source));
    std::vector<int> features;
    for (const std::string& name : feature_names_) {
      CLEAVE_ASSIGN_OR_RETURN(features.emplace_back(), table->Require(name));
    }
    // A lone text column that was asked for by name may hold lists.
    const bool lists =
        features.size() == 1 && (table->columns()[features[0]].type == ColumnType::kList ||
                                 (table->columns()[features[0]].has_text() &&
                                  (source.feature_columns || feature_names_[0] == "features")));
    std::vector<int> wanted = ColumnsOf(roles);
    wanted.insert(wanted.end(), features.begin(), features.end());
    CLEAVE_ASSIGN_OR_RETURN(const std::vector<int> values, label_values_.ColumnsOf(*table, source));
    for (const int column : values) {
      if (std::ranges::count(wanted, column) == 0) wanted.push_back(column);
    }
    const size_t npy_row_bytes = npy_ ? npy_->width() * sizeof(float) : 0;
    return ScanRuns(*table, wanted, npy_row_bytes, [&](const RowRun& run) {
      // Past the array's end, rows are only counted, for the message.
      rows_for_npy_ += run.rows();
      if (npy_ && rows_for_npy_ > npy_->rows()) return absl::OkStatus();
      v1::ImportDatasetRequest request;
      v1::VertexChunk& chunk = *request.mutable_vertices();
      CLEAVE_RETURN_IF_ERROR(run.Values(roles.at("id"), /*optional=*/false, *chunk.mutable_ids()));
      if (!values.empty()) {
        CLEAVE_RETURN_IF_ERROR(label_values_.Read(*table, values, run, chunk));
      } else if (const int label = roles.at("label"); label != kNoColumn && !source.remove) {
        CLEAVE_RETURN_IF_ERROR(run.Values(label, /*optional=*/true, *chunk.mutable_labels()));
      }
      CLEAVE_RETURN_IF_ERROR(StartChunk(*table, source, roles, run, chunk));
      CLEAVE_RETURN_IF_ERROR(ReadFeatures(run, features, lists));
      chunk.set_feature_width(std::ssize(values_) / run.rows());
      chunk.set_features(AsBytes(values_));
      if (npy_) chunk.add_feature_columns(npy_names_);
      for (const std::string& name : feature_names_) chunk.add_feature_columns(Printable(name));
      sent_any_ = true;
      return sink_(request);
    });
  }

  absl::Status ReadFeatures(const RowRun& run, const std::vector<int>& columns, bool lists) {
    if (npy_) return npy_->Read(run.rows(), values_);
    if (lists) return run.Lists(columns[0], list_width_, values_);
    values_.resize(run.rows() * columns.size());
    for (size_t i = 0; i < columns.size(); ++i) {
      const absl::Status status = run.Numbers(columns[i], columns.size(), values_.data() + i);
      if (status.ok()) continue;
      return BadInput(status.message(),
                      ". If this column is not a feature, list those that are in dataset.yaml: "
                      "'features: [NAME, ...]'");
    }
    return absl::OkStatus();
  }

  const ChunkSink& sink_;
  bool sent_any_ = false;
  int64_t list_width_ = 0;
  LabelValues label_values_;
  // All of the type's arrays, as every chunk must name the same source.
  std::string npy_names_;
  // Of the manifest entry being read.
  std::vector<std::string> feature_names_;
  std::optional<NpyFile> npy_;
  int64_t rows_for_npy_ = 0;
  // The features of the run being read.
  std::vector<float> values_;
};

absl::Status ReadEdgeColumns(const Roles& roles, const RowRun& run, v1::EdgeChunk& chunk) {
  CLEAVE_RETURN_IF_ERROR(run.Values(roles.at("src"), /*optional=*/false, *chunk.mutable_sources()));
  CLEAVE_RETURN_IF_ERROR(
      run.Values(roles.at("dst"), /*optional=*/false, *chunk.mutable_destinations()));
  if (const int type = roles.at("type"); type != kNoColumn) {
    CLEAVE_RETURN_IF_ERROR(run.Values(type, /*optional=*/false, *chunk.mutable_types()));
  }
  if (const int weight = roles.at("weight"); weight != kNoColumn) {
    std::vector<float> weights(run.rows());
    CLEAVE_RETURN_IF_ERROR(run.Numbers(weight, 1, weights.data()));
    chunk.set_weights(AsBytes(weights));
  }
  if (roles.at("time") == kNoColumn) return absl::OkStatus();
  return run.Times(roles.at("time"), *chunk.mutable_times());
}

absl::Status ReadEdges(const EdgeSource& source, const fs::path& file, const ChunkSink& sink) {
  CLEAVE_ASSIGN_OR_RETURN(const auto table, Table::Open(file, source.columns));
  CLEAVE_ASSIGN_OR_RETURN(const Roles roles, FindRoles(*table, source));
  return ScanRuns(*table, ColumnsOf(roles), 0, [&](const RowRun& run) {
    v1::ImportDatasetRequest request;
    v1::EdgeChunk& chunk = *request.mutable_edges();
    chunk.set_from(source.from);
    chunk.set_to(source.to);
    chunk.set_undirected(source.undirected);
    CLEAVE_RETURN_IF_ERROR(ReadEdgeColumns(roles, run, chunk));
    CLEAVE_RETURN_IF_ERROR(StartChunk(*table, source, roles, run, chunk));
    return sink(request);
  });
}

// Such a column would be passed over, and its rows added.
template <typename Source>
absl::Status CheckNoColumnRemoves(const std::vector<Source>& sources) {
  for (const Source& source : sources) {
    for (const fs::path& file : source.files) {
      CLEAVE_ASSIGN_OR_RETURN(const auto table, Table::Open(file, source.columns));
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

absl::StatusOr<DatasetFiles> DatasetFiles::Open(const fs::path& path, bool of_changes) {
  CLEAVE_ASSIGN_OR_RETURN(Manifest manifest, ReadManifest(path, of_changes));
  if (of_changes) {
    CLEAVE_RETURN_IF_ERROR(CheckNoColumnRemoves(manifest.nodes));
    CLEAVE_RETURN_IF_ERROR(CheckNoColumnRemoves(manifest.edges));
  }
  CLEAVE_ASSIGN_OR_RETURN(std::string fingerprint, Fingerprint(manifest));
  return DatasetFiles(std::move(manifest), std::move(fingerprint));
}

int64_t DatasetFiles::LeastVertices() const {
  int64_t vertices = 0;
  for (const VertexSource& source : manifest_.nodes) {
    if (!source.feature_file.empty()) {
      if (const auto npy = NpyFile::Open(source.feature_file); npy.ok()) vertices += npy->rows();
      continue;
    }
    for (const fs::path& file : source.files) {
      const auto table = Table::Open(file, source.columns);
      if (table.ok()) vertices += (*table)->StatedRows();
    }
  }
  return vertices;
}

absl::Status DatasetFiles::Read(const ChunkSink& sink) const {
  std::map<std::string, std::vector<const VertexSource*>> by_type;
  for (const VertexSource& source : manifest_.nodes) by_type[source.type].push_back(&source);
  for (const auto& [type, sources] : by_type) {
    CLEAVE_RETURN_IF_ERROR(VertexTypeReader(sink).Read(sources));
  }
  for (const EdgeSource& source : manifest_.edges) {
    for (const fs::path& file : source.files) CLEAVE_RETURN_IF_ERROR(ReadEdges(source, file, sink));
  }
  return absl::OkStatus();
}

}  // namespace cleave
