#include "graph_store/new_version.h"

#include <xxhash.h>

#include <algorithm>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "graph_store/append/changes.h"
#include "graph_store/datasets.h"
#include "graph_store/import/graph_writer.h"
#include "graph_store/import/input_graph.h"
#include "graph_store/names.h"
#include "graph_store/previews.h"

namespace cleave::store {
namespace {

// Beyond any real graph, and safe to multiply.
constexpr int64_t kMostVertices = int64_t{1} << 48;
// How many earlier appends' checksums are kept, to recognise a client that sends one again.
constexpr size_t kAppendsRemembered = 1000;

// Computes the 128-bit XXH3 hash of a prefix and a message, without copying its large fields.
class Hasher : public google::protobuf::io::CopyingOutputStream {
 public:
  std::string Hash(std::string_view before, const google::protobuf::Message& message) {
    XXH3_128bits_reset(state_.get());
    Write(before.data(), static_cast<int>(before.size()));
    {
      google::protobuf::io::CopyingOutputStreamAdaptor stream(this);
      google::protobuf::io::CodedOutputStream coded(&stream);
      coded.EnableAliasing(true);
      message.SerializeToCodedStream(&coded);
    }
    const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
    return std::string(AsBytes(std::array{hash.low64, hash.high64}));
  }

  bool Write(const void* bytes, int size) override {
    return XXH3_128bits_update(state_.get(), bytes, size) == XXH_OK;
  }

 private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(),
                                                                  XXH3_freeState};
};

// The messages after an import's header, and a checksum of their rows by which a repeat is known.
class Chunks {
 public:
  Chunks(const v1::ImportHeader& header, Source<v1::ImportDatasetRequest> source)
      : source_(source),
        checksum_(absl::StrCat(header.append() ? "append" : "import", header.feature_precision())) {
  }

  // Reads up to and including the commit.
  template <typename Graph>
  absl::Status ReadInto(Graph& graph) {
    while (true) {
      CLEAVE_RETURN_IF_ERROR(Next());
      if (request_.has_commit()) return graph.Finish();
      CLEAVE_RETURN_IF_ERROR(request_.has_vertices() ? graph.AddVertices(request_.vertices())
                                                     : graph.AddEdges(request_.edges()));
    }
  }

  absl::Status SkipToCommit() {
    while (!request_.has_commit()) CLEAVE_RETURN_IF_ERROR(Next());
    return absl::OkStatus();
  }

  // Call it after writing the draft, so that nothing is published if the client gave up meanwhile.
  absl::Status CheckEnded() {
    CLEAVE_ASSIGN_OR_RETURN(const bool more, source_(request_));
    return more ? BadInput("an import must end with its commit") : absl::OkStatus();
  }

  const std::string& checksum() const { return checksum_; }
  bool removes() const { return removes_; }

 private:
  absl::Status Next() {
    CLEAVE_ASSIGN_OR_RETURN(const bool more, source_(request_));
    if (!more) return BadInput("the import ended without a commit");
    if (request_.has_vertices()) {
      Note(*request_.mutable_vertices());
    } else if (request_.has_edges()) {
      Note(*request_.mutable_edges());
    } else if (!request_.has_commit()) {
      return BadInput("after its header, an import takes only chunks and a commit");
    }
    return absl::OkStatus();
  }

  template <typename Chunk>
  void Note(Chunk& chunk) {
    removes_ = removes_ || chunk.remove();
    // The origin is left out of the checksum, so that renaming a file does not hide a repeat.
    v1::RowOrigin origin;
    origin.Swap(chunk.mutable_origin());
    const bool has_attributes = request_.edges().attributes().has_origin();
    std::unique_ptr<v1::RowOrigin> of_attributes(
        has_attributes ? request_.mutable_edges()->mutable_attributes()->release_origin()
                       : nullptr);
    checksum_ = hasher_.Hash(checksum_, request_);
    origin.Swap(chunk.mutable_origin());
    if (!has_attributes) return;
    request_.mutable_edges()->mutable_attributes()->set_allocated_origin(of_attributes.release());
  }

  Source<v1::ImportDatasetRequest> source_;
  v1::ImportDatasetRequest request_;
  std::string checksum_;
  Hasher hasher_;
  bool removes_ = false;
};

v1::ImportDatasetResponse Answer(const StoredDataset& dataset, bool repeated) {
  v1::ImportDatasetResponse response;
  *response.mutable_dataset() = dataset.description;
  response.set_repeated(repeated);
  return response;
}

bool Repeats(const v1::ImportHeader& header, const Chunks& chunks, const StoredDataset& latest) {
  if (header.again() || latest.applied.empty()) return false;
  // An import or a removal is a repeat only if it was the very last change, since a later append
  // may have added rows that it would now drop.
  if (!header.append() || chunks.removes()) return latest.applied.back() == chunks.checksum();
  return std::ranges::count(latest.applied, chunks.checksum()) > 0;
}

absl::StatusOr<v1::ImportDatasetResponse> Publish(Database& database, StoredDataset& dataset,
                                                  int64_t version, Draft& draft) {
  dataset.object = draft.object();
  dataset.description.mutable_ref()->set_version(version);
  dataset.description.set_created_unix_ms(absl::ToUnixMillis(absl::Now()));
  CLEAVE_RETURN_IF_ERROR(database.Apply({.put = {dataset.ToRecord()}, .drafts = {&draft}},
                                        Database::IfPresent::kKeep));
  return Answer(dataset, /*repeated=*/false);
}

// Writes the layer that the chunks put on `earlier`, and describes the result in `next`. Returns
// its draft, or null if `earlier` has these rows already.
absl::StatusOr<std::unique_ptr<Draft>> DraftAppend(Database& database, const Snapshot& snapshot,
                                                   const StoredDataset& earlier,
                                                   const v1::ImportHeader& header, Chunks& chunks,
                                                   StoredDataset& next) {
  Changes changes(snapshot, earlier, database.scratch_disk());
  CLEAVE_RETURN_IF_ERROR(changes.Load());
  const absl::Status read = CatchScratchErrors([&] { return chunks.ReadInto(changes); });
  // A repeated removal finds nothing to remove, which is no error if the whole is a repeat.
  const bool whole = read.ok() || (absl::IsInvalidArgument(read) && chunks.removes() &&
                                   chunks.SkipToCommit().ok());
  const bool repeats = whole && Repeats(header, chunks, earlier);
  if (repeats && !(read.ok() && changes.mends_keys())) return nullptr;
  CLEAVE_RETURN_IF_ERROR(read);

  CLEAVE_ASSIGN_OR_RETURN(auto draft, database.NewDraft(Database::Placement::kEveryShard));
  CLEAVE_RETURN_IF_ERROR(CatchScratchErrors([&]() -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(next.description, changes.Write(*draft));
    return absl::OkStatus();
  }));
  CLEAVE_RETURN_IF_ERROR(chunks.CheckEnded());
  next.description.set_appends(earlier.description.appends() + 1);
  next.description.clear_fingerprint();
  next.parent = earlier.description.ref().version();
  // Once something has been removed or replaced, an earlier append may be meant to bring it back.
  if (repeats || (!chunks.removes() && !changes.replaces())) next.applied = earlier.applied;
  if (next.applied.size() == kAppendsRemembered) next.applied.erase(next.applied.begin());
  next.applied.push_back(chunks.checksum());
  return draft;
}

absl::StatusOr<v1::ImportDatasetResponse> Append(Database& database, const v1::ImportHeader& header,
                                                 Chunks& chunks) {
  const Snapshot snapshot(database);
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset earlier, FindDataset(snapshot, header.name()));
  StoredDataset next;
  CLEAVE_ASSIGN_OR_RETURN(const auto draft,
                          DraftAppend(database, snapshot, earlier, header, chunks, next));
  if (draft == nullptr) return Answer(earlier, /*repeated=*/true);

  const std::scoped_lock lock(database.versions_mutex());
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset latest, FindDataset(snapshot, header.name()));
  if (VersionId::Of(latest.description) != VersionId::Of(earlier.description)) {
    if (Repeats(header, chunks, latest)) return Answer(latest, /*repeated=*/true);
    return absl::AbortedError(
        "dataset " + Quoted(header.name()) +
        " got another version meanwhile, and nothing was appended; try again");
  }
  return Publish(database, next, next.parent + 1, *draft);
}

// Returns the latest version if this import repeats it. The caller holds versions_mutex().
absl::StatusOr<std::optional<v1::ImportDatasetResponse>> ReuseLatest(Database& database,
                                                                     const v1::ImportHeader& header,
                                                                     const Chunks& chunks) {
  absl::StatusOr<StoredDataset> latest = FindDataset(Snapshot(database), header.name());
  if (absl::IsNotFound(latest.status())) return std::nullopt;
  CLEAVE_RETURN_IF_ERROR(latest.status());
  if (!Repeats(header, chunks, *latest)) return std::nullopt;
  // The files may have been saved again, and should be recognised next time without being read.
  if (latest->description.fingerprint() != header.fingerprint()) {
    latest->description.set_fingerprint(header.fingerprint());
    CLEAVE_RETURN_IF_ERROR(database.Apply({.put = {latest->ToRecord()}}));
  }
  return Answer(*latest, /*repeated=*/true);
}

absl::Status CheckHeader(const v1::ImportHeader& header) {
  if (!v1::Precision_IsValid(header.feature_precision())) {
    return BadInput("this store knows no precision ", header.feature_precision());
  }
  if (header.memory_bytes() < 0) {
    return BadInput("an import cannot have a budget of ", header.memory_bytes(), " bytes");
  }
  if (header.least_vertices() < 0 || header.least_vertices() > kMostVertices) {
    return BadInput("an import cannot have ", header.least_vertices(), " vertices");
  }
  return ImportBudget(header.memory_bytes()).Check({.vertices = header.least_vertices()});
}

absl::StatusOr<v1::ImportDatasetResponse> Import(Database& database, const v1::ImportHeader& header,
                                                 Chunks& chunks) {
  CLEAVE_RETURN_IF_ERROR(CheckHeader(header));
  const ImportBudget budget(header.memory_bytes());
  std::unique_ptr<Draft> draft;
  StoredDataset next;
  CLEAVE_RETURN_IF_ERROR(CatchScratchErrors([&]() -> absl::Status {
    InputGraph graph(static_cast<Precision>(header.feature_precision()), budget,
                     database.scratch_disk());
    CLEAVE_RETURN_IF_ERROR(chunks.ReadInto(graph));
    CLEAVE_ASSIGN_OR_RETURN(
        draft, database.NewDraft(Database::Placement::kEveryShard, budget.memtable_bytes()));
    CLEAVE_ASSIGN_OR_RETURN(next.description,
                            WriteGraph(graph, header.require_trainable(), *draft));
    return absl::OkStatus();
  }));
  CLEAVE_RETURN_IF_ERROR(chunks.CheckEnded());
  next.description.mutable_ref()->set_name(header.name());
  next.description.set_fingerprint(header.fingerprint());
  next.applied = {chunks.checksum()};

  const std::scoped_lock lock(database.versions_mutex());
  CLEAVE_ASSIGN_OR_RETURN(const auto reused, ReuseLatest(database, header, chunks));
  if (reused) return *reused;
  CLEAVE_ASSIGN_OR_RETURN(const auto keys, Snapshot(database).Keys(VersionsPrefix(header.name())));
  return Publish(database, next, keys.empty() ? 1 : TrailingKeyNumber(keys.back()) + 1, *draft);
}

}  // namespace

absl::StatusOr<v1::ImportDatasetResponse> ImportDataset(Database& database,
                                                        Source<v1::ImportDatasetRequest> source) {
  v1::ImportDatasetRequest request;
  CLEAVE_ASSIGN_OR_RETURN(const bool more, source(request));
  if (!more || !request.has_header()) return BadInput("an import must start with a header");
  const v1::ImportHeader& header = request.header();
  CLEAVE_RETURN_IF_ERROR(CheckName("dataset name", header.name()));
  Chunks chunks(header, source);
  return (header.append() ? Append : Import)(database, header, chunks);
}

absl::Status PreviewAppend(Database& database, const v1::PreviewAppendRequest& request,
                           Sink<v1::PreviewAppendResponse> use) {
  const Snapshot snapshot(database);
  v1::DatasetRef ref = request.dataset();
  ref.clear_split();
  CLEAVE_ASSIGN_OR_RETURN(const StoredDataset earlier, FindDataset(snapshot, ref));
  int sent = 0;
  const auto changes_and_commit = [&](v1::ImportDatasetRequest& message) -> absl::StatusOr<bool> {
    if (sent < request.changes_size()) message = request.changes(sent);
    if (sent == request.changes_size()) message.mutable_commit();
    return sent++ <= request.changes_size();
  };
  v1::ImportHeader header;
  header.set_append(true);
  Chunks chunks(header, changes_and_commit);
  StoredDataset next;
  CLEAVE_ASSIGN_OR_RETURN(const auto draft,
                          DraftAppend(database, snapshot, earlier, header, chunks, next));
  ref = request.dataset();
  ref.set_version(earlier.description.ref().version());
  if (draft != nullptr) {
    next.object = draft->object();
    CLEAVE_RETURN_IF_ERROR(snapshot.AtOneMoment([&] { return FindLayers(snapshot, next); }));
    ref.set_version(database.previews().Add(std::move(next)));
    ref.clear_created_unix_ms();
  }
  const absl::Cleanup unlist = [&] { database.previews().Remove(ref.version()); };
  CLEAVE_ASSIGN_OR_RETURN(StoredDataset result, FindDataset(snapshot, ref));
  v1::PreviewAppendResponse response;
  *response.mutable_dataset() = std::move(result.description);
  response.set_repeated(draft == nullptr);
  return use(response);
}

}  // namespace cleave::store
