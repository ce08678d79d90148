#pragma once

// Parses the manifest, dataset.yaml, which says which files make up a dataset and how to read them.
// A folder without one gets a manifest from the names of its files. A column's "role" is its
// meaning to Cleave, such as "id" or "src".

#include <array>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cleave/v1/catalog.pb.h"
#include "cleave/v1/columns.pb.h"
#include "client/files/table.h"
#include "common/graph/precision.h"

namespace cleave {

// The roles of columns that say whether a row is in a split, in the order of v1::Split from 1.
inline constexpr std::array<const char*, 3> kMaskRoles = {"train_mask", "val_mask", "test_mask"};

// A column whose values are the ids of a vertex type.
struct ForeignKey {
  std::string type;
  // Whether an append has it from its dataset, and not from the manifest. A file may then lack it.
  bool inherited = false;
};

// What a manifest says about the files of one entry under `nodes`, `edges` or `targets`.
struct TableSource {
  // Opens one of `files`. In a text file, the header is the line that has the columns for the
  // required roles.
  absl::StatusOr<std::unique_ptr<Table>> Open(const std::filesystem::path& file) const;
  std::vector<std::string> RequiredRoles() const;
  // The constant columns that a file gets from Hive-style folders, such as "split=train".
  std::map<std::string, std::string> PartitionOf(const std::filesystem::path& file) const;
  // The kind that `kinds` gives a column, whose name may be in any case.
  std::optional<v1::Column::Kind> KindOf(std::string_view name) const;
  // The one of `stored_columns` that is the vertices' time, or null.
  const v1::Column* StoredTime() const;

  bool of_edges = false;  // Whether it is an EdgeSource.
  bool of_targets = false;
  std::vector<std::filesystem::path> files;
  // The folders that the entry names in place of files. PartitionOf looks below them.
  std::vector<std::filesystem::path> folders;
  std::string type;
  TextOptions text;
  // The roles whose cells stay text, however much they look like integers.
  std::vector<std::string> text_roles;
  // The file's own name for "id", "src" and so on, where the manifest gives one.
  std::map<std::string, std::string> column_names;
  std::vector<std::string> ignored;
  // The v1::Split of every row, if the manifest gives one for the whole entry.
  std::optional<int> split;
  // Where there are several split columns, those to read in place of the role "split", and those
  // that are neither read nor features. split_columns.h completes what the manifest says.
  std::vector<std::string> split_columns;
  std::vector<std::string> spare_splits;

  // The columns that are features, or else a file with a matrix of them. If neither is set, the
  // features are inferred.
  std::optional<std::vector<std::string>> feature_columns;
  std::filesystem::path feature_file;
  bool chose_features = true;  // Whether the user set it, and not a format's convention.
  std::map<std::string, v1::Column::Kind> kinds;
  std::string text_model;  // For the columns whose kind is given as text.
  // The columns of a label that is a row of numbers.
  std::vector<std::string> value_columns;
  bool bare_lists = false;  // Whether "1,0,1" is a list of those, without brackets.
  // The texts that stand for a missing label.
  std::vector<std::string> missing;

  // For vertices: the foreign keys by column, and the one of them that gives each row its time.
  std::map<std::string, ForeignKey> references;
  std::string time_from;
  bool generates_ids = false;

  // The rest is for an append.
  bool appends = false;
  bool remove = false;  // Whether the rows name what to remove.
  // The dataset's columns, whose kinds are used and not inferred anew.
  google::protobuf::RepeatedPtrField<v1::Column> stored_columns;
  bool stores_several_splits = false;
  // The roles that the dataset has no place for. A column does not get one by its name alone.
  std::vector<std::string> unstored_roles;
};

using TableSources = std::vector<const TableSource*>;

// One entry under `edges`. `from` and `to` name vertex types.
struct EdgeSource : TableSource {
  EdgeSource() { of_edges = true; }

  std::string from;
  std::string to;
  bool undirected = false;
  // Whether comments above the rows may say that it is undirected or bipartite, as KONECT's do.
  bool heeds_header = false;
  v1::EdgeChunk::Unknown unknown = v1::EdgeChunk::UNKNOWN_UNSPECIFIED;
};

// A graph in another program's format.
struct GraphSource {
  std::filesystem::path path = {};
  std::string format = {};  // Empty if the path has to tell.
  bool undirected = false;
  bool direction_stated = false;  // Whether `undirected` holds even if it is false.
  // Which of OGB's splits or GraphBolt's tasks, or "none".
  std::string split = {};
  std::optional<std::vector<std::string>> features = {};
  std::optional<std::vector<std::string>> edge_features = {};
};

struct Manifest {
  std::string text;                // Empty for a folder without dataset.yaml.
  std::vector<std::string> notes;  // On files that were passed over.
  Precision precision = Precision::kFp32;
  std::optional<GraphSource> graph;
  std::vector<TableSource> nodes;
  std::vector<EdgeSource> edges;
  std::vector<TableSource> targets;
  // In an append: for each of the dataset's vertex types, whether its ids are integers.
  std::map<std::string, bool> stored_integer_ids;
};

// As a manifest spells it.
std::string_view PrecisionName(Precision precision);

// `path` is a folder or a dataset.yaml. In the result, patterns are expanded and every file exists.
// With `of_changes`, the files are an append's, and need not include edges.
absl::StatusOr<Manifest> ReadManifest(const std::filesystem::path& path, bool of_changes = false);

}  // namespace cleave
