#include "graph_store/compaction/compaction.h"

#include <map>
#include <numeric>
#include <set>

#include "graph_store/compaction/merge_layers.h"
#include "graph_store/datasets.h"
#include "graph_store/layouts.h"
#include "graph_store/listings.h"
#include "graph_store/names.h"

namespace cleave::store {
namespace {

// An automatic compaction does nothing to save less than this, unless a read has this many layers
// to go through.
constexpr int64_t kLeastBytesWorthFreeing = 1 << 20;
constexpr size_t kMostLayers = 32;
// Every layer has each vertex's label, split and degree.
constexpr int64_t kRepeatedBytesPerVertex = sizeof(int32_t) + sizeof(uint8_t) + sizeof(int64_t);
// It has each target's vertex, time, label and split too.
constexpr int64_t kRepeatedBytesPerTarget = sizeof(int64_t) + kRepeatedBytesPerVertex;

// What every layer has again of a vertex type.
int64_t RepeatedBytes(const v1::VertexType& type) {
  const int64_t further_splits = std::max(0, type.split_columns_size() - 1);
  const int64_t values = type.value_names_size() * int64_t{sizeof(float)};
  const int64_t time = type.timed() ? sizeof(int64_t) : 0;
  return (kRepeatedBytesPerVertex + time) * type.count() +
         (kRepeatedBytesPerTarget + values) * type.targets() +
         further_splits * (type.targets() > 0 ? type.targets() : type.count());
}

struct Version {
  int64_t object = 0;
  int64_t parent = 0;
  int64_t bytes = 0;
  int64_t changed_bytes = 0;  // Those that merging would keep.
};
using Versions = std::map<int64_t, Version>;

// A planned merge: the version's layers from index `first` on become one.
struct Merge {
  int64_t version = 0;
  size_t first = 0;
};

absl::StatusOr<Versions> ReadVersions(const Snapshot& snapshot, const std::string& name) {
  CLEAVE_ASSIGN_OR_RETURN(const auto records, snapshot.Scan(VersionsPrefix(name)));
  Versions versions;
  for (const Record& record : records) {
    CLEAVE_ASSIGN_OR_RETURN(const StoredDataset dataset, StoredDataset::FromRecord(record));
    CLEAVE_ASSIGN_OR_RETURN(const int64_t bytes, snapshot.Bytes(record));
    int64_t repeated = std::ssize(record.payload);
    for (const v1::VertexType& type : dataset.description.vertex_types()) {
      repeated += RepeatedBytes(type);
    }
    versions[TrailingKeyNumber(record.key)] = {dataset.object, dataset.parent, bytes,
                                               bytes - repeated};
  }
  return versions;
}

// From the import up to `version`.
std::vector<int64_t> LayersOf(const Versions& versions, int64_t version) {
  std::vector<int64_t> layers;
  for (; version != 0; version = versions.at(version).parent) layers.push_back(version);
  std::ranges::reverse(layers);
  return layers;
}

// Each kept version is merged with the layers beneath it, down to the next kept version. With
// `if_it_pays`, the import is rewritten only once its appends have changed half as many bytes as it
// holds.
std::vector<Merge> PlanMerges(const Versions& versions, const std::set<int64_t>& kept,
                              bool if_it_pays) {
  std::vector<Merge> merges;
  for (const int64_t version : kept) {
    const std::vector<int64_t> layers = LayersOf(versions, version);
    size_t first = layers.size() - 1;
    while (first > 0 && !kept.contains(layers[first - 1])) --first;
    if (first == 0 && if_it_pays) {
      int64_t changed = 0;
      for (size_t i = 1; i < layers.size(); ++i) changed += versions.at(layers[i]).changed_bytes;
      if (layers.size() <= 2 || 2 * changed < versions.at(layers[0]).bytes) first = 1;
    }
    if (first + 1 < layers.size()) merges.push_back({version, first});
  }
  return merges;
}

// Whether the layers that would go take half as much space as the latest version's import.
bool Pays(const Versions& versions, const std::set<int64_t>& kept) {
  std::set<int64_t> staying = kept;
  for (const int64_t version : kept) staying.insert(LayersOf(versions, version).front());
  int64_t spare = 0;
  for (const auto& [number, version] : versions)
    spare += staying.contains(number) ? 0 : version.bytes;
  const int64_t import = LayersOf(versions, *kept.rbegin()).front();
  return versions.size() - staying.size() >= kMostLayers ||
         spare >= std::max(kLeastBytesWorthFreeing, versions.at(import).bytes / 2);
}

class Compaction {
 public:
  Compaction(Database& database, VersionId latest, std::set<int64_t> kept)
      : database_(database), latest_(std::move(latest)), kept_(std::move(kept)) {}

  // Frees every version that is not kept, not newer than this compaction, and not a layer of one
  // that is either.
  absl::Status FreeUnused() {
    const Snapshot snapshot(database_);
    const std::scoped_lock lock(database_.versions_mutex());
    CLEAVE_RETURN_IF_ERROR(CheckNotDeleted(snapshot));
    CLEAVE_ASSIGN_OR_RETURN(const Versions versions, ReadVersions(snapshot, latest_.name));
    std::set<int64_t> needed;
    std::vector<std::string> keys;
    for (const auto& [number, version] : versions | std::views::reverse) {
      if (number > latest_.version || kept_.contains(number) || needed.contains(number)) {
        needed.insert(version.parent);
        continue;
      }
      keys.push_back(DatasetKey(latest_.name, number));
      CLEAVE_ASSIGN_OR_RETURN(const auto layouts, LayoutsOf(snapshot, version.object));
      for (const Record& layout : layouts) keys.push_back(layout.key);
      response_.set_versions_freed(response_.versions_freed() + 1);
    }
    return keys.empty() ? absl::OkStatus() : database_.Remove(keys);
  }

  // Merges the version's layers above `parent`, or all if that is 0. It counts the parent's layers
  // anew, since an earlier step may have merged them.
  absl::Status MergeOnto(int64_t version, int64_t parent) {
    const Snapshot snapshot(database_);
    CLEAVE_ASSIGN_OR_RETURN(StoredDataset dataset, FindDataset(snapshot, latest_.name, version));
    size_t first = 0;
    if (parent != 0) {
      CLEAVE_ASSIGN_OR_RETURN(const auto beneath, FindDataset(snapshot, latest_.name, parent));
      first = beneath.layers.size();
    }
    CLEAVE_RETURN_IF_ERROR(CheckNotDeleted(snapshot));
    CLEAVE_ASSIGN_OR_RETURN(const auto draft, database_.NewDraft(Database::Placement::kEveryShard));
    CLEAVE_RETURN_IF_ERROR(MergeLayers(snapshot, dataset, first, *draft));

    const std::scoped_lock lock(database_.versions_mutex());
    CLEAVE_RETURN_IF_ERROR(CheckNotDeleted(snapshot));
    const std::span merged = std::span(dataset.layers).subspan(first);
    dataset.object = draft->object();
    dataset.parent = parent;
    Database::Edit edit{.put = {dataset.ToRecord()}, .drafts = {draft.get()}};
    CLEAVE_RETURN_IF_ERROR(MoveLayouts(snapshot, merged, draft->object(), edit));
    response_.set_appends_merged(response_.appends_merged() + std::ssize(merged) - 1);
    return database_.Apply(edit);
  }

  v1::CompactDatasetResponse& response() { return response_; }

 private:
  absl::Status CheckNotDeleted(const Snapshot& snapshot) const {
    CLEAVE_ASSIGN_OR_RETURN(const auto present,
                            FindDataset(snapshot, latest_.name, latest_.version));
    if (VersionId::Of(present.description) == latest_) return absl::OkStatus();
    return absl::AbortedError("dataset " + Quoted(latest_.name) + " was deleted meanwhile");
  }

  Database& database_;
  const VersionId latest_;
  const std::set<int64_t> kept_;
  v1::CompactDatasetResponse response_;
};

}  // namespace

absl::StatusOr<v1::CompactDatasetResponse> CompactDataset(
    Database& database, const v1::CompactDatasetRequest& request) {
  const std::scoped_lock one_at_a_time(database.compaction_mutex());
  const std::string& name = request.name();
  VersionId latest;
  Versions versions;
  {
    const Snapshot snapshot(database);
    CLEAVE_RETURN_IF_ERROR(snapshot.AtOneMoment([&]() -> absl::Status {
      CLEAVE_ASSIGN_OR_RETURN(const StoredDataset dataset, FindDataset(snapshot, name));
      latest = VersionId::Of(dataset.description);
      CLEAVE_ASSIGN_OR_RETURN(versions, ReadVersions(snapshot, name));
      return absl::OkStatus();
    }));
  }
  std::set<int64_t> kept = {latest.version};
  for (const int64_t version : request.keep()) {
    if (versions.contains(version)) kept.insert(version);
  }

  Compaction compaction(database, latest, kept);
  CLEAVE_ASSIGN_OR_RETURN(const int64_t before, DatasetBytes(database, name));
  if (!request.if_it_pays() || Pays(versions, kept)) {
    // Freeing comes first too, since merging needs space.
    CLEAVE_RETURN_IF_ERROR(compaction.FreeUnused());
    for (const auto& [version, first] : PlanMerges(versions, kept, request.if_it_pays())) {
      const int64_t parent = first == 0 ? 0 : LayersOf(versions, version)[first - 1];
      CLEAVE_RETURN_IF_ERROR(compaction.MergeOnto(version, parent));
      CLEAVE_RETURN_IF_ERROR(compaction.FreeUnused());
    }
  }
  CLEAVE_ASSIGN_OR_RETURN(const int64_t after, DatasetBytes(database, name));
  v1::CompactDatasetResponse& response = compaction.response();
  response.set_bytes_before(before);
  response.set_bytes_after(after);
  response.set_versions_kept(std::ssize(versions) - response.versions_freed());
  return response;
}

}  // namespace cleave::store
