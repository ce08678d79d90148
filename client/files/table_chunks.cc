#include "client/files/table_chunks.h"

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "client/files/attribute_reader.h"
#include "client/files/column_kinds.h"
#include "client/files/formats/edge_list_header.h"
#include "client/files/generated_ids.h"
#include "client/files/key_reader.h"
#include "client/files/split_columns.h"
#include "client/files/vertex_times.h"
#include "common/columns/columns.h"
#include "common/rpc/bytes.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

// Fills in what vertex and edge chunks have in common.
template <typename Chunk>
absl::Status StartChunk(const Table& table, const TableSource& source, const Roles& roles,
                        const RowRun& run, Chunk& chunk) {
  v1::RowOrigin& origin = *chunk.mutable_origin();
  origin.set_file(table.name());
  origin.set_first_row(run.first_row());
  for (const auto& [role, column] : roles) {
    if (column == kNoColumn || table.columns()[column].name == role) continue;
    if (role.starts_with(kKeyRolePrefix)) continue;
    (*origin.mutable_column_names())[role] = Printable(table.columns()[column].name);
  }
  chunk.set_type(source.type);
  chunk.set_rows(run.rows());
  chunk.set_remove(source.remove);
  if (source.split) chunk.mutable_splits()->assign(run.rows(), static_cast<char>(*source.split));
  for (int split = v1::SPLIT_TRAIN; const char* mask : kMaskRoles) {
    if (roles.contains(mask)) {
      CLEAVE_RETURN_IF_ERROR(run.AddMask(roles.at(mask), split, *chunk.mutable_splits()));
    }
    ++split;
  }
  if (roles.at("split") == kNoColumn) return absl::OkStatus();
  return run.Splits(roles.at("split"), *chunk.mutable_splits());
}

// The entries that give only labels or splits, for the vertices that the other `sources` list.
absl::StatusOr<std::set<const TableSource*>> FindLabelSources(const TableSources& sources) {
  std::set<const TableSource*> found;
  // Each file of an append changes just the columns that it has.
  if (sources.size() == 1 || sources.front()->appends || sources.front()->of_targets) return found;
  for (const TableSource* source : sources) {
    bool only_labels = !source->remove && source->references.empty() && !source->generates_ids;
    for (auto file = source->files.begin(); only_labels && file != source->files.end(); ++file) {
      CLEAVE_ASSIGN_OR_RETURN(const auto table, source->Open(*file));
      CLEAVE_ASSIGN_OR_RETURN(const Roles roles, FindRoles(*table, *source));
      CLEAVE_ASSIGN_OR_RETURN(const bool features, HasFeatures(*table, *source));
      const auto is_given = [](const auto& role) {
        return role.first != "id" && role.second != kNoColumn;
      };
      only_labels = !features && roles.at("time") == kNoColumn &&
                    (source->split || !source->value_columns.empty() ||
                     !source->split_columns.empty() || std::ranges::any_of(roles, is_given));
    }
    if (only_labels) found.insert(source);
  }
  if (found.size() == sources.size()) found.clear();
  return found;
}

// Sends the vertices of one type, or its targets.
class VertexTypeReader {
 public:
  VertexTypeReader(const ChunkSink& sink, const Note& note, KeyReader& keys)
      : sink_(sink), keys_(keys), attributes_(note) {}

  absl::Status Read(TableSources sources) {
    CLEAVE_ASSIGN_OR_RETURN(label_sources_, FindLabelSources(sources));
    const auto later = std::ranges::stable_partition(
        sources, [this](const TableSource* source) { return !label_sources_.contains(source); });
    CLEAVE_RETURN_IF_ERROR(
        attributes_.Survey(sources, TableSources(sources.begin(), later.begin())));
    CLEAVE_ASSIGN_OR_RETURN(split_names_, SplitNames(sources));
    CLEAVE_ASSIGN_OR_RETURN(times_, VertexTimes::Find(sources));
    for (const TableSource* source : sources) {
      for (size_t index = 0; index < source->files.size(); ++index) {
        CLEAVE_RETURN_IF_ERROR(ReadFile(*source, index));
      }
    }
    attributes_.Report();
    if (sent_any_) return absl::OkStatus();
    if (sources[0]->of_targets && sources[0]->appends) return absl::OkStatus();
    if (sources[0]->of_targets) {
      return BadInput(Printable(sources[0]->files[0].string()), ": has no targets, only a header");
    }
    v1::ImportDatasetRequest declaration;
    v1::VertexChunk& chunk = *declaration.mutable_vertices();
    chunk.mutable_origin()->set_file(Printable(sources[0]->files[0].string()));
    chunk.set_type(sources[0]->type);
    chunk.mutable_ids()->set_kind(v1::ValueColumn::KIND_UNTYPED);
    return sink_(declaration);
  }

 private:
  absl::Status ReadFile(const TableSource& source, size_t index) {
    CLEAVE_ASSIGN_OR_RETURN(const auto table, source.Open(source.files[index]));
    CLEAVE_ASSIGN_OR_RETURN(const Roles roles, FindRoles(*table, source));
    CLEAVE_ASSIGN_OR_RETURN(const SplitReader splits,
                            SplitReader::Of(*table, source, split_names_));
    const auto send = [&](const RowRun& run, v1::VertexChunk& chunk) {
      chunk.set_only_labels(label_sources_.contains(&source));
      CLEAVE_RETURN_IF_ERROR(StartChunk(*table, source, roles, run, chunk));
      CLEAVE_RETURN_IF_ERROR(splits.Read(run, chunk));
      CLEAVE_RETURN_IF_ERROR(times_.Read(source, roles, run, chunk));
      CLEAVE_RETURN_IF_ERROR(keys_.Read(source, roles, run, chunk));
      if (source.generates_ids) generated_ids_.Add(chunk);
      chunk.set_targets(source.of_targets);
      v1::ImportDatasetRequest request;
      *request.mutable_vertices() = std::move(chunk);
      sent_any_ = true;
      return sink_(request);
    };
    return attributes_.Scan(*table, source, index, roles, splits.columns(), send);
  }

  const ChunkSink& sink_;
  KeyReader& keys_;
  AttributeReader attributes_;
  VertexTimes times_;
  GeneratedIds generated_ids_;
  std::set<const TableSource*> label_sources_;
  std::vector<std::string> split_names_;
  bool sent_any_ = false;
};

absl::Status ReadEdgeColumns(const EdgeSource& source, const Roles& roles, const RowRun& run,
                             v1::EdgeChunk& chunk) {
  CLEAVE_RETURN_IF_ERROR(ReadRole(run, source, roles, "src", *chunk.mutable_sources()));
  CLEAVE_RETURN_IF_ERROR(ReadRole(run, source, roles, "dst", *chunk.mutable_destinations()));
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

// What all the chunks of an edge file have in common.
absl::StatusOr<v1::EdgeChunk> DescribeEdges(const EdgeSource& source, const fs::path& file) {
  v1::EdgeChunk common;
  common.set_from(source.from);
  common.set_to(source.to);
  common.set_undirected(source.undirected);
  common.set_unknown(source.unknown);
  if (!source.heeds_header) return common;
  CLEAVE_ASSIGN_OR_RETURN(LineReader lines, LineReader::Open(Input(file), source.text.encoding));
  CLEAVE_ASSIGN_OR_RETURN(const EdgeListHeader header, ReadEdgeListHeader(lines));
  if (header.undirected) common.set_undirected(true);
  if (!header.bipartite || !source.from.empty() || !source.to.empty()) return common;
  return lines.BadRow(1,
                      "says that the graph is bipartite, so each side numbers its own vertices; "
                      "name their types in dataset.yaml, as in 'from: user, to: item'");
}

// Whether the table has only the columns that make up the graph itself.
absl::StatusOr<bool> IsPlainEdgeList(const Table& table, const EdgeSource& source) {
  CLEAVE_ASSIGN_OR_RETURN(const Roles roles, FindRoles(table, source));
  if (roles.at("id") != kNoColumn || roles.at("label") != kNoColumn || !source.kinds.empty() ||
      !source.feature_file.empty() || source.feature_columns || !source.value_columns.empty() ||
      !source.split_columns.empty()) {
    return false;
  }
  CLEAVE_ASSIGN_OR_RETURN(std::vector<int> settled, IgnoredColumns(table, source));
  std::ranges::copy(ColumnsWithRoles(roles), std::back_inserter(settled));
  return std::set(settled.begin(), settled.end()).size() == table.columns().size();
}

// The store keeps one split for edges, so the first is read and the others are not.
void KeepFirstSplit(EdgeSource& source, const Note& note) {
  if (!source.split_columns.empty()) source.column_names["split"] = source.split_columns.front();
  for (const std::string& name : std::exchange(source.split_columns, {})) {
    source.spare_splits.push_back(name);
  }
  std::vector<std::string> others;
  const auto kept = source.column_names.find("split");
  for (const std::string& name : source.spare_splits) {
    if (kept == source.column_names.end() || !HasName({kept->second}, name)) {
      others.push_back(Quoted(name));
    }
  }
  if (others.empty()) return;
  note(absl::StrCat(Printable(source.files.front().string()),
                    ": edges keep one split, so not used: ", absl::StrJoin(others, ", "),
                    ". 'columns: {split: NAME}' in dataset.yaml chooses it, as does 'split' in a "
                    "job that gives the dataset's path"));
}

// Sends the edges of every type.
class EdgeTablesReader {
 public:
  EdgeTablesReader(std::vector<EdgeSource> sources, const Note& note)
      : sources_(std::move(sources)), note_(note) {}

  // `sink` takes the rows of the entry with this index.
  absl::Status Read(size_t entry, const ChunkSink& sink) {
    for (size_t index = 0; index < sources_[entry].files.size(); ++index) {
      CLEAVE_RETURN_IF_ERROR(ReadFile(sources_[entry], index, sink));
    }
    return absl::OkStatus();
  }

  void Report() const {
    for (const auto& [type, attributes] : attributes_) attributes.Report();
  }

 private:
  absl::Status ReadFile(EdgeSource& source, size_t index, const ChunkSink& sink) {
    CLEAVE_ASSIGN_OR_RETURN(const auto table, source.Open(source.files[index]));
    CLEAVE_ASSIGN_OR_RETURN(const bool plain, IsPlainEdgeList(*table, source));
    const bool has_attributes = !plain && !source.remove;
    // The survey reads every file, which plain edge lists are spared.
    if (has_attributes && attributes_.empty()) CLEAVE_RETURN_IF_ERROR(Survey());
    CLEAVE_ASSIGN_OR_RETURN(Roles roles, FindRoles(*table, source));
    CLEAVE_ASSIGN_OR_RETURN(const v1::EdgeChunk common, DescribeEdges(source, source.files[index]));
    const auto send = [&](const RowRun& run, v1::VertexChunk& attributes) {
      v1::ImportDatasetRequest request;
      v1::EdgeChunk& chunk = *request.mutable_edges() = common;
      CLEAVE_RETURN_IF_ERROR(ReadEdgeColumns(source, roles, run, chunk));
      CLEAVE_RETURN_IF_ERROR(StartChunk(*table, source, roles, run, chunk));
      Attach(source, attributes, chunk);
      return sink(request);
    };
    if (has_attributes) {
      if (index == 0) NoteLabelAsWeight(*table, source, roles);
      return attributes_.at(source.type).Scan(*table, source, index, roles, {}, send);
    }
    // A removal may name its edges by their ids too.
    roles["label"] = kNoColumn;
    if (!plain && index == 0) CLEAVE_RETURN_IF_ERROR(NoteRemoval(*table, source, roles));
    return ScanRuns(*table, ColumnsWithRoles(roles), 0, [&](const RowRun& run) {
      v1::VertexChunk ids;
      ids.set_rows(run.rows());
      if (roles.at("id") != kNoColumn) {
        CLEAVE_RETURN_IF_ERROR(ReadRole(run, source, roles, "id", *ids.mutable_ids()));
      }
      return send(run, ids);
    });
  }

  absl::Status Survey() {
    std::map<std::string, TableSources> by_type;
    for (EdgeSource& source : sources_) {
      if (source.remove) continue;
      CLEAVE_RETURN_IF_ERROR(FindSplitColumns(source));
      KeepFirstSplit(source, note_);
      by_type[source.type].push_back(&source);
    }
    for (const auto& [type, sources] : by_type) {
      AttributeReader& attributes = attributes_.try_emplace(type, note_).first->second;
      CLEAVE_RETURN_IF_ERROR(attributes.Survey(sources, sources));
      for (const TableSource* source : sources) {
        for (const v1::Column& column : attributes.ColumnsOf(*source)) names_.Add(type, column);
      }
    }
    return absl::OkStatus();
  }

  void Attach(const EdgeSource& source, v1::VertexChunk& attributes, v1::EdgeChunk& chunk) const {
    if (!attributes.has_ids() && !attributes.has_labels() && attributes.value_names().empty() &&
        attributes.columns().empty()) {
      return;
    }
    const ColumnIndex stored(source.stored_columns);
    for (v1::Column& column : *attributes.mutable_columns()) {
      const std::string own = EdgeColumnNames::Prefix(source.type) + column.name();
      if (!source.appends) column.set_name(names_.Of(source.type, column.name()));
      if (stored.Find(own) != nullptr) column.set_name(own);
    }
    *chunk.mutable_attributes() = std::move(attributes);
  }

  void NoteLabelAsWeight(const Table& table, const EdgeSource& source, const Roles& roles) const {
    const int weight = roles.at("weight");
    if (weight == kNoColumn) return;
    const std::string& name = table.columns()[weight].name;
    if (source.value_columns.empty() ? weight == roles.at("label")
                                     : HasName(source.value_columns, name)) {
      note_(
          absl::StrCat(table.name(), ": ", Quoted(name),
                       " is both the label and the weight, so a model that uses the edges' weights "
                       "can see what it is to predict"));
    }
  }

  absl::Status NoteRemoval(const Table& table, const EdgeSource& source, const Roles& roles) const {
    CLEAVE_ASSIGN_OR_RETURN(std::vector<int> settled, IgnoredColumns(table, source));
    std::ranges::copy(ColumnsWithRoles(roles), std::back_inserter(settled));
    NoteUnused(table, settled,
               "A row removes every edge with its ends and type, and with its time and id where "
               "those are used",
               note_);
    return absl::OkStatus();
  }

  std::vector<EdgeSource> sources_;
  const Note& note_;
  std::map<std::string, AttributeReader> attributes_;  // By type. Empty until the survey.
  EdgeColumnNames names_;
};

absl::Status SendByType(const Manifest& manifest, std::vector<TableSource> entries,
                        const ChunkSink& sink, const Note& note) {
  KeyReader keys(manifest);
  std::map<std::string, TableSources> by_type;
  for (TableSource& source : entries) {
    CLEAVE_RETURN_IF_ERROR(FindSplitColumns(source));
    by_type[source.type].push_back(&source);
  }
  for (const auto& [type, sources] : by_type) {
    CLEAVE_RETURN_IF_ERROR(VertexTypeReader(sink, note, keys).Read(sources));
  }
  return absl::OkStatus();
}

// The type of the targets whose entry names none.
absl::StatusOr<std::string> OnlyVertexType(const Manifest& manifest, const TableSource& targets) {
  std::set<std::string> types;
  for (const TableSource& source : manifest.nodes) types.insert(source.type);
  for (const EdgeSource& source : manifest.edges) types.insert({source.from, source.to});
  for (const auto& [type, integer_ids] : manifest.stored_integer_ids) types.insert(type);
  types.erase("");
  if (types.size() <= 1) return types.empty() ? "" : *types.begin();
  return BadInput(Printable(targets.files[0].string()),
                  ": the graph has several vertex types, so 'targets' in dataset.yaml must say "
                  "which these are of, as in 'type: ",
                  Printable(*types.begin()), "'");
}

}  // namespace

absl::Status SendVertexTables(const Manifest& manifest, const ChunkSink& sink, const Note& note) {
  return SendByType(manifest, manifest.nodes, sink, note);
}

absl::Status SendTargetTables(const Manifest& manifest, const ChunkSink& sink, const Note& note) {
  std::vector<TableSource> entries = manifest.targets;
  for (TableSource& source : entries) {
    if (!source.type.empty()) continue;
    CLEAVE_ASSIGN_OR_RETURN(source.type, OnlyVertexType(manifest, source));
  }
  return SendByType(manifest, std::move(entries), sink, note);
}

absl::Status SendEdgeTables(const Manifest& manifest, const ChunkSink& sink, const Note& note) {
  EdgeTablesReader reader(manifest.edges, note);
  for (size_t entry = 0; entry < manifest.edges.size(); ++entry) {
    IntegerWatch sources("src");
    IntegerWatch destinations("dst");
    const auto watch = [&](const v1::ImportDatasetRequest& request) {
      const v1::EdgeChunk& chunk = request.edges();
      const v1::RowOrigin& origin = chunk.origin();
      sources.Add(chunk.sources(), origin.file(), origin.first_row());
      destinations.Add(chunk.destinations(), origin.file(), origin.first_row());
      return sink(request);
    };
    // Where vertex files give the ids, an edge with another is an error.
    const ChunkSink watched = manifest.nodes.empty() ? watch : sink;
    CLEAVE_RETURN_IF_ERROR(reader.Read(entry, watched));
    sources.Report(note);
    destinations.Report(note);
  }
  reader.Report();
  return absl::OkStatus();
}

}  // namespace cleave
