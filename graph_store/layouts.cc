#include "graph_store/layouts.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <span>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/graph/limits.h"
#include "common/job/dataset_view.h"
#include "common/job/layout_names.h"
#include "graph_store/names.h"
#include "graph_store/placement.h"

namespace cleave::store {
namespace {

// Arrays over the vertices of all types.
struct Layout {
  std::vector<int32_t> owners;
  std::vector<int32_t> rows;
};

absl::StatusOr<StoredDataset> DatasetOf(const Snapshot& snapshot, const v1::LayoutKey& key) {
  if (key.parts() < 1 || key.parts() > kMaxWorkers) {
    return BadInput("a layout has 1 to ", kMaxWorkers, " parts, not ", key.parts());
  }
  return FindDataset(snapshot, key.dataset());
}

// Most partitioners balance or pre-sample the training vertices, so each split column has layouts
// of its own. One that a job's embeddings led to is known by that job alone, and serves them all.
std::string RecordKeyOf(int64_t dataset_object, const StoredDataset& dataset,
                        const v1::LayoutKey& key) {
  // Names hold no control characters, so newlines can separate the method, order and split.
  std::string name = key.method();
  const std::string of_job = absl::StrCat(kEmbedPart, ":");
  const bool by_split = !dataset.chosen_splits.empty() &&
                        !absl::StrContains(key.method(), of_job) &&
                        !absl::StrContains(key.order(), of_job);
  if (!key.order().empty() || by_split) absl::StrAppend(&name, "\n", key.order());
  if (by_split) absl::StrAppend(&name, "\n", absl::StrJoin(dataset.chosen_splits, ","));
  return LayoutRecordKey(dataset_object, key.parts(), name);
}

// What a layout's key says after its version, without the memory budget. The name of a method
// that ran within a small budget ends with that budget, which every append changes.
std::string KindOf(const std::string& record_key) {
  std::string kind = record_key.substr(record_key.find('/') + 1 + sizeof(int64_t));
  const size_t start = kind.rfind(" within ");
  return start == std::string::npos ? kind : kind.erase(start, kind.find('\n', start) - start);
}

// A carried layout's record says how many vertices of each type it covers.
StoredDataset::Layer Covered(const Record& layout, const StoredDataset::Layer& version) {
  if (layout.payload.empty()) return {layout.objects.front(), version.counts};
  const std::span counts = ValuesIn<int64_t>(layout.payload);
  return {layout.objects.front(), {counts.begin(), counts.end()}};
}

// The object that holds the layout's arrays, and the vertices that they cover.
absl::StatusOr<StoredDataset::Layer> FindLayout(const Snapshot& snapshot,
                                                const StoredDataset& dataset,
                                                const v1::LayoutKey& key, bool inherited = false) {
  for (const StoredDataset::Layer& version : dataset.layers | std::views::reverse) {
    const std::string wanted = RecordKeyOf(version.object, dataset, key);
    const auto record = snapshot.Get(wanted);
    if (record.ok()) return Covered(*record, version);
    if (!absl::IsNotFound(record.status())) return record.status();
    if (!inherited) break;
    CLEAVE_ASSIGN_OR_RETURN(const auto others,
                            &version == &dataset.layers.back()
                                ? snapshot.Scan(CarriedLayoutsPrefix(version.object))
                                : LayoutsOf(snapshot, version.object));
    for (const Record& other : others) {
      if (KindOf(other.key) == KindOf(wanted)) return Covered(other, version);
    }
  }
  return absl::NotFoundError(absl::StrCat("dataset ", Quoted(key.dataset().name()), " has no ",
                                          Quoted(key.method()), " layout of ", key.parts(),
                                          " parts"));
}

struct FoundLayout {
  StoredDataset dataset;
  absl::StatusOr<StoredDataset::Layer> stored;
};

// Finds the version and its layout under one lock, since compaction moves a version's layouts.
absl::StatusOr<FoundLayout> FindBoth(const Snapshot& snapshot, const v1::LayoutKey& key,
                                     bool inherited) {
  FoundLayout found;
  CLEAVE_RETURN_IF_ERROR(snapshot.AtOneMoment([&]() -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(found.dataset, DatasetOf(snapshot, key));
    found.stored = FindLayout(snapshot, found.dataset, key, inherited);
    return absl::IsNotFound(found.stored.status()) ? absl::OkStatus() : found.stored.status();
  }));
  return found;
}

// Vertices in each message of ReadLayout.
constexpr int64_t kLayoutRows = kChunkBytes / (2 * sizeof(int32_t));

absl::Status SendOnePart(int64_t vertices, Sink<v1::ReadLayoutResponse> sink) {
  v1::ReadLayoutResponse response;
  std::vector<int32_t> rows;
  for (int64_t first = 0; first < vertices; first += kLayoutRows) {
    rows.resize(std::min(kLayoutRows, vertices - first));
    std::iota(rows.begin(), rows.end(), first);
    response.mutable_chunk()->mutable_owners()->assign(AsBytes(rows).size(), '\0');
    response.mutable_chunk()->set_rows(AsBytes(rows));
    CLEAVE_RETURN_IF_ERROR(sink(response));
  }
  return absl::OkStatus();
}

// The arrays have values for the first `covered` vertices, and the rest get -1.
absl::Status SendLayoutRange(ArrayReader& owners, ArrayReader& rows, int64_t covered, int64_t first,
                             int64_t end, Sink<v1::ReadLayoutResponse> sink) {
  v1::ReadLayoutResponse response;
  v1::LayoutChunk& chunk = *response.mutable_chunk();
  for (; first < end; first += kLayoutRows) {
    const int64_t count = std::min(kLayoutRows, end - first);
    const int64_t known = std::clamp<int64_t>(covered - first, 0, count);
    chunk.Clear();
    for (const auto& [array, out] :
         {std::pair(&owners, chunk.mutable_owners()), {&rows, chunk.mutable_rows()}}) {
      CLEAVE_RETURN_IF_ERROR(array->Read(first * sizeof(int32_t), known * sizeof(int32_t), *out));
      out->resize(count * sizeof(int32_t), '\xff');
    }
    CLEAVE_RETURN_IF_ERROR(sink(response));
  }
  return absl::OkStatus();
}

absl::Status CheckLayout(const Layout& layout, size_t vertices, const v1::LayoutKey& key) {
  const int parts = key.parts();
  if (layout.owners.size() != vertices || layout.rows.size() != vertices) {
    return BadInput("the layout has ", layout.owners.size(), " owners and ", layout.rows.size(),
                    " rows for ", vertices, " vertices");
  }
  std::vector<std::vector<bool>> taken(parts);
  for (size_t vertex = 0; vertex < vertices; ++vertex) {
    const int32_t owner = layout.owners[vertex];
    if (owner < 0 || owner >= parts) {
      return BadInput("the layout gives vertex ", vertex, " to part ", owner, " of ", parts);
    }
    taken[owner].push_back(false);
  }
  for (size_t vertex = 0; vertex < vertices; ++vertex) {
    std::vector<bool>& part = taken[layout.owners[vertex]];
    const int32_t row = layout.rows[vertex];
    if (row < 0 || row >= std::ssize(part) || part[row]) {
      return BadInput("the layout gives vertex ", vertex, " row ", row, ", but part ",
                      layout.owners[vertex], " must use each of its ", part.size(), " rows once");
    }
    part[row] = true;
  }
  if (IsImplied(key) && !std::ranges::is_sorted(layout.rows)) {
    return BadInput("a layout of one part must be in stable-id order, or name its order");
  }
  return absl::OkStatus();
}

absl::Status StoreLayout(Database& database, const StoredDataset& dataset, const v1::LayoutKey& key,
                         const Layout& layout) {
  CLEAVE_RETURN_IF_ERROR(CheckName("layout method", key.method()));
  if (!key.order().empty()) CLEAVE_RETURN_IF_ERROR(CheckName("layout order", key.order()));
  CLEAVE_ASSIGN_OR_RETURN(const auto draft, database.NewDraft(Database::Placement::kEveryShard));
  size_t first = 0;
  for (int32_t type = 0; type < dataset.description.vertex_types_size(); ++type) {
    const size_t count = dataset.description.vertex_types(type).count();
    const auto slice = [&](std::span<const int32_t> all) {
      return AsBytes(all.subspan(first, count));
    };
    CLEAVE_RETURN_IF_ERROR(draft->Append({Array::kOwners, type}, slice(layout.owners)));
    CLEAVE_RETURN_IF_ERROR(draft->Append({Array::kRows, type}, slice(layout.rows)));
    first += count;
  }
  // Meanwhile the version may have been compacted into another object, or deleted.
  v1::DatasetRef same = dataset.description.ref();
  same.set_created_unix_ms(dataset.description.created_unix_ms());
  const std::scoped_lock lock(database.versions_mutex());
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset present, FindDataset(Snapshot(database), same));
  const absl::Status published = database.Publish(RecordKeyOf(present.object, present, key), "",
                                                  {draft.get()}, Database::IfPresent::kKeep);
  return absl::IsAlreadyExists(published) ? absl::OkStatus() : published;
}

}  // namespace

absl::StatusOr<v1::HasLayoutResponse> HasLayout(const Database& database,
                                                const v1::LayoutKey& key) {
  const Snapshot snapshot(database);
  CLEAVE_ASSIGN_OR_RETURN(const FoundLayout own, FindBoth(snapshot, key, /*inherited=*/false));
  CLEAVE_ASSIGN_OR_RETURN(const FoundLayout any, FindBoth(snapshot, key, /*inherited=*/true));
  v1::HasLayoutResponse response;
  response.set_stored(own.stored.ok());
  response.set_inherited(any.stored.ok() && any.dataset.description.appends() > 0);
  return response;
}

absl::Status ReadLayout(const Snapshot& snapshot, const Lane& lane, const v1::LayoutKey& key,
                        bool inherited, Sink<v1::ReadLayoutResponse> sink) {
  CLEAVE_ASSIGN_OR_RETURN(const FoundLayout found, FindBoth(snapshot, key, inherited));
  const StoredDataset& dataset = found.dataset;
  if (IsImplied(key)) return SendOnePart(VertexCount(dataset.description), sink);
  CLEAVE_ASSIGN_OR_RETURN(const auto stored, found.stored);
  for (int32_t type = 0; type < dataset.description.vertex_types_size(); ++type) {
    ArrayReader owners = snapshot.Open(stored.object, {Array::kOwners, type});
    ArrayReader rows = snapshot.Open(stored.object, {Array::kRows, type});
    const auto send = [&](int64_t first, int64_t end) {
      return SendLayoutRange(owners, rows, stored.counts[type], first, end, sink);
    };
    CLEAVE_RETURN_IF_ERROR(lane.ForEachRange(0, dataset.description.vertex_types(type).count(),
                                             kStripeValues, FirstStripeShard(stored.object, type),
                                             send));
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> FindLayoutObject(const Snapshot& snapshot, const v1::LayoutKey& key) {
  CLEAVE_ASSIGN_OR_RETURN(const FoundLayout found, FindBoth(snapshot, key, /*inherited=*/false));
  CLEAVE_RETURN_IF_ERROR(found.stored.status());
  return found.stored->object;
}

absl::Status WriteLayout(Database& database, Source<v1::WriteLayoutRequest> source) {
  v1::WriteLayoutRequest request;
  CLEAVE_ASSIGN_OR_RETURN(bool more, source(request));
  if (!more) return BadInput("the layout's stream is empty");
  const v1::LayoutKey key = request.layout();
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset dataset, DatasetOf(Snapshot(database), key));
  const size_t vertices = VertexCount(dataset.description);

  Layout layout;
  layout.owners.reserve(vertices);
  layout.rows.reserve(vertices);
  while (more) {
    CLEAVE_RETURN_IF_ERROR(AppendBytes(request.chunk().owners(), layout.owners));
    CLEAVE_RETURN_IF_ERROR(AppendBytes(request.chunk().rows(), layout.rows));
    if (layout.owners.size() > vertices || layout.rows.size() > vertices) break;
    CLEAVE_ASSIGN_OR_RETURN(more, source(request));
  }
  CLEAVE_RETURN_IF_ERROR(CheckLayout(layout, vertices, key));
  return IsImplied(key) ? absl::OkStatus() : StoreLayout(database, dataset, key, layout);
}

absl::Status MoveLayouts(const Snapshot& snapshot, std::span<const StoredDataset::Layer> merged,
                         int64_t object, Database::Edit& edit) {
  std::set<std::string> kinds;
  for (const StoredDataset::Layer& version : merged | std::views::reverse) {
    CLEAVE_ASSIGN_OR_RETURN(auto layouts, LayoutsOf(snapshot, version.object));
    for (Record& layout : layouts) {
      edit.remove.push_back(layout.key);
      const bool own = &version == &merged.back() && layout.payload.empty();
      const bool is_latest = kinds.insert(KindOf(layout.key)).second;
      if (!own && !is_latest) continue;
      if (!own) layout.payload = AsBytes(Covered(layout, version).counts);
      layout.key.replace(0, layout.key.find('/') + 1 + sizeof(int64_t),
                         own ? LayoutsPrefix(object) : CarriedLayoutsPrefix(object));
      edit.put.push_back(std::move(layout));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<SelectedVertices> Select(const Snapshot& snapshot, const v1::Selection& selection) {
  const v1::LayoutKey& key = selection.layout();
  const int32_t type = selection.vertex_type();
  SelectedVertices selected;
  CLEAVE_ASSIGN_OR_RETURN(FoundLayout found, FindBoth(snapshot, key, /*inherited=*/false));
  selected.dataset = std::move(found.dataset);
  const v1::Dataset& dataset = selected.dataset.description;
  CLEAVE_RETURN_IF_ERROR(CheckVertexType(dataset, type));
  if (selection.part() < 0 || selection.more_parts() < 0 ||
      selection.more_parts() >= key.parts() - selection.part()) {
    return BadInput("a layout of ", key.parts(), " parts has no part ",
                    int64_t{selection.part()} + selection.more_parts());
  }
  selected.vertex_type = type;
  selected.first_part = selection.part();
  selected.last_part = selection.part() + selection.more_parts();
  if (key.parts() == 1) return selected;
  CLEAVE_ASSIGN_OR_RETURN(const auto stored, found.stored);
  selected.owners.emplace(snapshot.Open(stored.object, {Array::kOwners, type}));
  return selected;
}

absl::Status SelectedVertices::ForEach(int64_t first, int64_t end, Sink<int64_t> sink) {
  int64_t vertex = first;
  if (!owners) {
    for (; vertex < end; ++vertex) CLEAVE_RETURN_IF_ERROR(sink(vertex));
    return absl::OkStatus();
  }
  while (vertex < end) {
    CLEAVE_ASSIGN_OR_RETURN(const std::string_view rest,
                            owners->RestOfBlock(vertex * sizeof(int32_t)));
    const int64_t count = std::min<int64_t>(end - vertex, rest.size() / sizeof(int32_t));
    if (count == 0) return absl::DataLossError("a stored layout ends too soon");
    for (int64_t i = 0; i < count; ++i, ++vertex) {
      const auto owner = ValueAt<int32_t>(rest, i);
      if (owner >= first_part && owner <= last_part) CLEAVE_RETURN_IF_ERROR(sink(vertex));
    }
  }
  return absl::OkStatus();
}

}  // namespace cleave::store
