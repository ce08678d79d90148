#include "graph_store/datasets.h"

#include "absl/time/clock.h"
#include "graph_store/append/changes.h"
#include "graph_store/import/graph_writer.h"
#include "graph_store/import/input_graph.h"
#include "graph_store/names.h"

namespace cleave::store {
namespace {

// Beyond any real graph, and safe to multiply.
constexpr int64_t kMostVertices = int64_t{1} << 48;

absl::StatusOr<StoredDataset> Parse(const Record& record) {
  StoredDataset dataset;
  dataset.object = record.objects.front();
  if (!dataset.description.ParseFromString(record.payload)) {
    return absl::DataLossError("the store's record " + Quoted(record.key) + " is damaged");
  }
  return dataset;
}

// 0 if there is none.
absl::StatusOr<int64_t> LatestVersion(const Snapshot& snapshot, const std::string& name) {
  CLEAVE_ASSIGN_OR_RETURN(const auto versions, snapshot.Scan(VersionsPrefix(name)));
  return versions.empty() ? 0 : TrailingKeyNumber(versions.back().key);
}

// Reads the messages after the header, up to and including the commit.
template <typename Graph>
absl::Status ReadChunks(Source<v1::ImportDatasetRequest> source, Graph& graph) {
  v1::ImportDatasetRequest request;
  while (!request.has_commit()) {
    CLEAVE_ASSIGN_OR_RETURN(const bool more, source(request));
    if (!more) return BadInput("the import ended without a commit");
    if (request.has_vertices()) {
      CLEAVE_RETURN_IF_ERROR(graph.AddVertices(request.vertices()));
    } else if (request.has_edges()) {
      CLEAVE_RETURN_IF_ERROR(graph.AddEdges(request.edges()));
    } else if (!request.has_commit()) {
      return BadInput("after its header, an import takes only chunks and a commit");
    }
  }
  return graph.Finish();
}

absl::Status PublishNextVersion(Database& database, v1::Dataset& dataset, Draft& draft) {
  v1::DatasetRef& ref = *dataset.mutable_ref();
  absl::Status published;
  do {
    CLEAVE_ASSIGN_OR_RETURN(const int64_t latest, LatestVersion(Snapshot(database), ref.name()));
    ref.set_version(latest + 1);
    published = database.Publish(DatasetKey(ref.name(), ref.version()), dataset.SerializeAsString(),
                                 {&draft}, Database::IfPresent::kKeep);
  } while (absl::IsAlreadyExists(published));  // Another import took that number.
  return published;
}

// Asked only after the writing, so that a client that gave up meanwhile stores nothing.
absl::Status CheckEnded(Source<v1::ImportDatasetRequest> source) {
  v1::ImportDatasetRequest request;
  CLEAVE_ASSIGN_OR_RETURN(const bool more, source(request));
  return more ? BadInput("an import must end with its commit") : absl::OkStatus();
}

absl::StatusOr<v1::Dataset> Append(Database& database, const std::string& name,
                                   Source<v1::ImportDatasetRequest> source) {
  v1::DatasetRef latest;
  latest.set_name(name);
  const Snapshot snapshot(database);
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset earlier, FindDataset(snapshot, latest));
  Changes changes(snapshot, earlier);
  CLEAVE_RETURN_IF_ERROR(changes.Load());
  CLEAVE_RETURN_IF_ERROR(ReadChunks(source, changes));
  CLEAVE_ASSIGN_OR_RETURN(const auto draft, database.NewDraft(Database::Placement::kEveryShard));
  CLEAVE_ASSIGN_OR_RETURN(v1::Dataset dataset, changes.Write(*draft));
  CLEAVE_RETURN_IF_ERROR(CheckEnded(source));
  dataset.mutable_ref()->set_version(dataset.ref().version() + 1);
  dataset.set_appends(dataset.appends() + 1);
  dataset.clear_fingerprint();
  dataset.set_created_unix_ms(absl::ToUnixMillis(absl::Now()));

  const std::scoped_lock lock(database.versions_mutex());
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset present, FindDataset(Snapshot(database), latest));
  const absl::Status published =
      present.object != earlier.object
          ? absl::AlreadyExistsError("")
          : database.Publish(DatasetKey(name, dataset.ref().version()), dataset.SerializeAsString(),
                             {draft.get()}, Database::IfPresent::kKeep);
  if (absl::IsAlreadyExists(published)) {
    return absl::AbortedError(
        "dataset " + Quoted(name) +
        " got another version meanwhile, and nothing was appended; try again");
  }
  CLEAVE_RETURN_IF_ERROR(published);
  return dataset;
}

}  // namespace

StoredDataset::Layer StoredDataset::Layer::Of(int64_t object, const v1::Dataset& dataset) {
  Layer layer{object, {}};
  for (const v1::VertexType& type : dataset.vertex_types()) layer.counts.push_back(type.count());
  return layer;
}

absl::StatusOr<v1::Dataset> ImportDataset(Database& database,
                                          Source<v1::ImportDatasetRequest> source) {
  v1::ImportDatasetRequest request;
  CLEAVE_ASSIGN_OR_RETURN(const bool more, source(request));
  if (!more || !request.has_header()) return BadInput("an import must start with a header");
  const v1::ImportHeader header = request.header();
  CLEAVE_RETURN_IF_ERROR(CheckName("dataset name", header.name()));
  if (header.append()) return Append(database, header.name(), source);
  if (!v1::Precision_IsValid(header.feature_precision())) {
    return BadInput("this store knows no precision ", header.feature_precision());
  }
  if (header.memory_bytes() < 0) {
    return BadInput("an import cannot have a budget of ", header.memory_bytes(), " bytes");
  }
  if (header.least_vertices() < 0 || header.least_vertices() > kMostVertices) {
    return BadInput("an import cannot have ", header.least_vertices(), " vertices");
  }
  const ImportBudget budget(header.memory_bytes());
  CLEAVE_RETURN_IF_ERROR(budget.Check({.vertices = header.least_vertices()}));

  std::unique_ptr<Draft> draft;
  v1::Dataset dataset;
  CLEAVE_RETURN_IF_ERROR(CatchScratchErrors([&]() -> absl::Status {
    InputGraph graph(static_cast<Precision>(header.feature_precision()), budget,
                     database.scratch_disk());
    CLEAVE_RETURN_IF_ERROR(ReadChunks(source, graph));
    CLEAVE_ASSIGN_OR_RETURN(
        draft, database.NewDraft(Database::Placement::kEveryShard, budget.memtable_bytes()));
    CLEAVE_ASSIGN_OR_RETURN(dataset, WriteGraph(graph, header.require_trainable(), *draft));
    return absl::OkStatus();
  }));
  CLEAVE_RETURN_IF_ERROR(CheckEnded(source));

  dataset.mutable_ref()->set_name(header.name());
  dataset.set_fingerprint(header.fingerprint());
  dataset.set_created_unix_ms(absl::ToUnixMillis(absl::Now()));
  CLEAVE_RETURN_IF_ERROR(PublishNextVersion(database, dataset, *draft));
  return dataset;
}

absl::StatusOr<StoredDataset> FindDataset(const Snapshot& snapshot, const v1::DatasetRef& ref) {
  int64_t latest = 0;
  if (CheckName("dataset name", ref.name()).ok()) {
    CLEAVE_ASSIGN_OR_RETURN(latest, LatestVersion(snapshot, ref.name()));
  }
  if (latest == 0) return absl::NotFoundError("there is no dataset " + Quoted(ref.name()));
  const absl::StatusOr<Record> record =
      snapshot.Get(DatasetKey(ref.name(), ref.version() == 0 ? latest : ref.version()));
  if (absl::IsNotFound(record.status())) {
    return absl::NotFoundError(absl::StrCat("dataset ", Quoted(ref.name()), " has no version ",
                                            ref.version(), "; the latest is ", latest));
  }
  CLEAVE_RETURN_IF_ERROR(record.status());
  CLEAVE_ASSIGN_OR_RETURN(StoredDataset dataset, Parse(*record));
  if (ref.created_unix_ms() != 0 &&
      ref.created_unix_ms() != dataset.description.created_unix_ms()) {
    return absl::NotFoundError("dataset " + Quoted(ref.name()) +
                               " was deleted, and another has taken its name");
  }
  const int64_t version = dataset.description.ref().version();
  for (int64_t earlier = version - dataset.description.appends(); earlier < version; ++earlier) {
    CLEAVE_ASSIGN_OR_RETURN(const Record below, snapshot.Get(DatasetKey(ref.name(), earlier)));
    CLEAVE_ASSIGN_OR_RETURN(const StoredDataset layer, Parse(below));
    dataset.layers.push_back(StoredDataset::Layer::Of(layer.object, layer.description));
  }
  dataset.layers.push_back(StoredDataset::Layer::Of(dataset.object, dataset.description));
  return dataset;
}

absl::StatusOr<v1::ListDatasetsResponse> ListDatasets(const Database& database) {
  CLEAVE_ASSIGN_OR_RETURN(const auto records, Snapshot(database).Scan(kDatasetPrefix));
  v1::ListDatasetsResponse response;
  auto& listed = *response.mutable_datasets();
  for (const Record& record : records) {
    CLEAVE_ASSIGN_OR_RETURN(StoredDataset dataset, Parse(record));
    if (!listed.empty() && listed.rbegin()->ref().name() == dataset.description.ref().name()) {
      listed.RemoveLast();
    }
    listed.Add(std::move(dataset.description));
  }
  return response;
}

absl::Status DeleteDataset(Database& database, const std::string& name) {
  const std::scoped_lock lock(database.versions_mutex());
  std::vector<std::string> keys;
  {
    // While it lasts, no space could be reclaimed.
    const Snapshot snapshot(database);
    v1::DatasetRef ref;
    ref.set_name(name);
    CLEAVE_RETURN_IF_ERROR(FindDataset(snapshot, ref).status());
    CLEAVE_ASSIGN_OR_RETURN(const auto versions, snapshot.Scan(VersionsPrefix(name)));
    for (const Record& version : versions) {
      keys.push_back(version.key);
      CLEAVE_ASSIGN_OR_RETURN(const auto layouts,
                              snapshot.Scan(LayoutsPrefix(version.objects.front()) + '\0'));
      for (const Record& layout : layouts) keys.push_back(layout.key);
    }
  }
  return database.Remove(keys);
}

absl::Status CheckVertexType(const v1::Dataset& dataset, int32_t type) {
  if (type >= 0 && type < dataset.vertex_types_size()) return absl::OkStatus();
  return BadInput("dataset ", Quoted(dataset.ref().name()), " has no vertex type ", type);
}

}  // namespace cleave::store
