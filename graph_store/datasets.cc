#include "graph_store/datasets.h"

#include <algorithm>

#include "graph_store/names.h"
#include "graph_store/previews.h"

namespace cleave::store {
namespace {

absl::StatusOr<StoredDataset> FindVersion(const Snapshot& snapshot, const std::string& name,
                                          int64_t version) {
  std::vector<std::string> keys;
  if (CheckName("dataset name", name).ok()) {
    CLEAVE_ASSIGN_OR_RETURN(keys, snapshot.Keys(VersionsPrefix(name)));
  }
  if (keys.empty()) return absl::NotFoundError("there is no dataset " + Quoted(name));
  const int64_t latest = TrailingKeyNumber(keys.back());
  const absl::StatusOr<Record> record =
      snapshot.Get(DatasetKey(name, version == 0 ? latest : version));
  if (absl::IsNotFound(record.status())) {
    const bool freed = version > 0 && version < latest;
    return absl::NotFoundError(absl::StrCat("dataset ", Quoted(name), " has no version ", version,
                                            freed ? " any more, since it has been freed" : "",
                                            "; the latest is ", latest));
  }
  CLEAVE_RETURN_IF_ERROR(record.status());
  return StoredDataset::FromRecord(*record);
}

// A vertex type that has no column of this name keeps its first.
absl::Status ChooseSplit(const std::string& name, StoredDataset& dataset) {
  std::vector<std::string> names;
  std::vector<int32_t> chosen;
  for (v1::VertexType& type : *dataset.description.mutable_vertex_types()) {
    chosen.push_back(0);
    for (int32_t index = 0; index < type.split_columns_size(); ++index) {
      const v1::SplitColumn& column = type.split_columns(index);
      if (std::ranges::count(names, column.name()) == 0) names.push_back(column.name());
      if (column.name() != name) continue;
      chosen.back() = index;
      *type.mutable_splits() = column.splits();
    }
  }
  if (std::ranges::count(names, name) == 0) {
    return BadInput("dataset ", Quoted(dataset.description.ref().name()), " has no split column ",
                    Quoted(name), "; it has ",
                    names.empty() ? "no splits to choose among" : ListQuoted(names));
  }
  if (std::ranges::max(chosen) > 0) dataset.chosen_splits = std::move(chosen);
  dataset.description.mutable_ref()->set_split(name);
  return absl::OkStatus();
}

}  // namespace

StoredDataset::Layer StoredDataset::Layer::Of(int64_t object, const v1::Dataset& dataset) {
  Layer layer{object, {}};
  for (const v1::VertexType& type : dataset.vertex_types()) layer.counts.push_back(type.count());
  return layer;
}

absl::StatusOr<StoredDataset> StoredDataset::FromRecord(const Record& record) {
  StoredDataset dataset;
  dataset.object = record.objects.front();
  v1::Dataset& stored = dataset.description;
  if (!stored.ParseFromString(record.payload)) {
    return absl::DataLossError("the store's record " + Quoted(record.key) + " is damaged");
  }
  if (!stored.layer_versions().empty()) {
    dataset.parent = *stored.layer_versions().rbegin();
  } else if (!stored.lists_layers() && stored.appends() > 0) {
    dataset.parent = stored.ref().version() - 1;
  }
  dataset.applied.assign(stored.applied().begin(), stored.applied().end());
  // These fields only say how the version is stored, so clients do not get them.
  stored.clear_applied();
  stored.clear_layer_versions();
  stored.clear_lists_layers();
  return dataset;
}

Record StoredDataset::ToRecord() const {
  v1::Dataset stored = description;
  stored.mutable_applied()->Assign(applied.begin(), applied.end());
  stored.set_lists_layers(true);
  if (parent != 0) stored.add_layer_versions(parent);
  return {DatasetKey(stored.ref().name(), stored.ref().version()),
          {object},
          stored.SerializeAsString()};
}

absl::Status FindLayers(const Snapshot& snapshot, StoredDataset& dataset) {
  dataset.layers = {StoredDataset::Layer::Of(dataset.object, dataset.description)};
  for (int64_t version = dataset.parent; version != 0;) {
    CLEAVE_ASSIGN_OR_RETURN(const Record record,
                            snapshot.Get(DatasetKey(dataset.description.ref().name(), version)));
    CLEAVE_ASSIGN_OR_RETURN(const StoredDataset below, StoredDataset::FromRecord(record));
    dataset.layers.push_back(StoredDataset::Layer::Of(below.object, below.description));
    dataset.layers.back().edge_classes =
        ClassRenumbering::Between(below.description, dataset.description);
    version = below.parent;
  }
  std::ranges::reverse(dataset.layers);
  return absl::OkStatus();
}

absl::StatusOr<StoredDataset> FindDataset(const Snapshot& snapshot, const std::string& name,
                                          int64_t version) {
  if (version < 0) return snapshot.database().previews().Find(snapshot, name, version);
  StoredDataset dataset;
  CLEAVE_RETURN_IF_ERROR(snapshot.AtOneMoment([&]() -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(dataset, FindVersion(snapshot, name, version));
    return FindLayers(snapshot, dataset);
  }));
  return dataset;
}

absl::StatusOr<StoredDataset> FindDataset(const Snapshot& snapshot, const v1::DatasetRef& ref) {
  CLEAVE_ASSIGN_OR_RETURN(StoredDataset dataset, FindDataset(snapshot, ref.name(), ref.version()));
  if (ref.created_unix_ms() != 0 &&
      ref.created_unix_ms() != dataset.description.created_unix_ms()) {
    return absl::NotFoundError("dataset " + Quoted(ref.name()) +
                               " was deleted, and another has taken its name");
  }
  if (!ref.split().empty()) CLEAVE_RETURN_IF_ERROR(ChooseSplit(ref.split(), dataset));
  return dataset;
}

absl::StatusOr<std::vector<Record>> LayoutsOf(const Snapshot& snapshot, int64_t dataset_object) {
  CLEAVE_ASSIGN_OR_RETURN(auto layouts, snapshot.Scan(LayoutsPrefix(dataset_object)));
  CLEAVE_ASSIGN_OR_RETURN(const auto carried, snapshot.Scan(CarriedLayoutsPrefix(dataset_object)));
  layouts.insert(layouts.end(), carried.begin(), carried.end());
  return layouts;
}

absl::Status DeleteDataset(Database& database, const std::string& name) {
  // Declared first, so that the blocks are freed after the lock has been released.
  const Snapshot snapshot(database);
  const std::scoped_lock lock(database.versions_mutex());
  CLEAVE_RETURN_IF_ERROR(FindVersion(snapshot, name, 0).status());
  CLEAVE_ASSIGN_OR_RETURN(const auto versions, snapshot.Scan(VersionsPrefix(name)));
  std::vector<std::string> keys;
  for (const Record& version : versions) {
    keys.push_back(version.key);
    CLEAVE_ASSIGN_OR_RETURN(const auto layouts, LayoutsOf(snapshot, version.objects.front()));
    for (const Record& layout : layouts) keys.push_back(layout.key);
  }
  return database.Remove(keys);
}

absl::Status CheckVertexType(const v1::Dataset& dataset, int32_t type) {
  if (type >= 0 && type < dataset.vertex_types_size()) return absl::OkStatus();
  return BadInput("dataset ", Quoted(dataset.ref().name()), " has no vertex type ", type);
}

absl::Status CheckEdgeType(const v1::Dataset& dataset, int32_t type) {
  if (type >= 0 && type < dataset.edge_types_size()) return absl::OkStatus();
  return BadInput("dataset ", Quoted(dataset.ref().name()), " has no edge type ", type);
}

}  // namespace cleave::store
