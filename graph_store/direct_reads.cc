#include "graph_store/direct_reads.h"

#include "common/job/layout_names.h"
#include "graph_store/edge_feature_reads.h"
#include "graph_store/graph_reads.h"
#include "graph_store/layouts.h"
#include "graph_store/placement.h"

namespace cleave::store {
namespace {

const v1::Selection* SelectionIn(const v1::GraphRead& read) {
  if (read.has_topology()) return &read.topology().selection();
  if (read.has_features()) return &read.features().selection();
  return read.has_edge_features() ? &read.edge_features().selection() : nullptr;
}

// The rest are small, or need what only shard 0 has. A preview has a negative version.
bool CanBeDivided(const v1::GraphRead& read) {
  if (read.has_vertices()) return read.vertices().dataset().version() >= 0;
  if (read.has_layout()) {
    const v1::LayoutKey& layout = read.layout().layout();
    return layout.dataset().version() >= 0 && !IsImplied(layout) && !read.layout().inherited();
  }
  const v1::Selection* selection = SelectionIn(read);
  return selection != nullptr && selection->layout().dataset().version() >= 0 &&
         read.features().vertices().empty();
}

// The object that has most of what is read. Finding it touches every record that the read will.
absl::StatusOr<int64_t> MainObjectOf(const Snapshot& snapshot, const v1::GraphRead& read) {
  if (read.has_layout()) return FindLayoutObject(snapshot, read.layout().layout());
  if (read.has_vertices()) {
    CLEAVE_ASSIGN_OR_RETURN(const auto dataset, FindDataset(snapshot, read.vertices().dataset()));
    return dataset.object;
  }
  CLEAVE_ASSIGN_OR_RETURN(const SelectedVertices selected, Select(snapshot, *SelectionIn(read)));
  return selected.dataset.layers.front().object;
}

// A sink of one kind of response, which it lends to a message without copying it.
template <typename Response>
auto Wrapping(void (v1::ReadLaneResponse::*lend)(Response*),
              Response* (v1::ReadLaneResponse::*take_back)(), Sink<v1::ReadLaneResponse> sink) {
  return [=](const Response& response) {
    v1::ReadLaneResponse message;
    (message.*lend)(const_cast<Response*>(&response));
    absl::Status sent = sink(message);
    (message.*take_back)();
    return sent;
  };
}

absl::Status SendLane(const Snapshot& snapshot, const Lane& lane, const v1::GraphRead& read,
                      Sink<v1::ReadLaneResponse> sink) {
  using Message = v1::ReadLaneResponse;
  if (read.has_vertices()) {
    return ReadVertices(snapshot, lane, read.vertices(),
                        Wrapping(&Message::unsafe_arena_set_allocated_vertices,
                                 &Message::unsafe_arena_release_vertices, sink));
  }
  if (read.has_topology()) {
    return ReadTopology(snapshot, lane, read.topology(),
                        Wrapping(&Message::unsafe_arena_set_allocated_topology,
                                 &Message::unsafe_arena_release_topology, sink));
  }
  if (read.has_features()) {
    return ReadFeatures(snapshot, lane, read.features(),
                        Wrapping(&Message::unsafe_arena_set_allocated_features,
                                 &Message::unsafe_arena_release_features, sink));
  }
  if (read.has_edge_features()) {
    return ReadEdgeFeatures(snapshot, lane, read.edge_features(),
                            Wrapping(&Message::unsafe_arena_set_allocated_edge_features,
                                     &Message::unsafe_arena_release_edge_features, sink));
  }
  return ReadLayout(snapshot, lane, read.layout().layout(), /*inherited=*/false,
                    Wrapping(&Message::unsafe_arena_set_allocated_layout,
                             &Message::unsafe_arena_release_layout, sink));
}

}  // namespace

absl::StatusOr<v1::OpenReadResponse> OpenRead(const Snapshot& snapshot, const v1::GraphRead& read) {
  const Database& database = snapshot.database();
  v1::OpenReadResponse opened;
  if (database.sharding().shards == 1 || !CanBeDivided(read)) return opened;
  v1::ReadView& view = *opened.mutable_view();
  int64_t main_object = 0;
  CLEAVE_RETURN_IF_ERROR(snapshot.AtOneMoment([&]() -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(main_object, MainObjectOf(snapshot, read));
    return snapshot.CopyRecordsTo(view);
  }));
  CLEAVE_ASSIGN_OR_RETURN(const int lanes, database.SpreadOf(main_object));
  if (lanes == 1) return v1::OpenReadResponse();
  CLEAVE_RETURN_IF_ERROR(snapshot.CopyIndexTo(view));
  if (view.ByteSizeLong() > kMaxMessageBytes / 2) return v1::OpenReadResponse();
  for (int lane = 0; lane < lanes; ++lane) {
    v1::LaneServers& servers = *opened.add_lanes();
    for (const int shard : HoldersOf(lane, lanes, view.copies())) {
      servers.add_servers()->set_shard(shard);
    }
  }
  return opened;
}

absl::Status LaneReader::Read(const v1::ReadLaneRequest& request, Sink<v1::ReadLaneResponse> sink) {
  if (request.lane() < 0 || request.lane() >= request.lanes()) {
    return BadInput("a read of ", request.lanes(), " lanes has no lane ", request.lane());
  }
  if (!CanBeDivided(request.read())) return BadInput("this read cannot be divided into lanes");
  const std::shared_ptr<FetchedBlocks> fetched = SharedBlocks();
  const RemoteView view{request.view(), *fetched};
  int64_t to_skip = request.skip();
  const auto send = [&](const v1::ReadLaneResponse& message) {
    if (to_skip <= 0) return sink(message);
    --to_skip;
    return absl::OkStatus();
  };
  const Lane lane(request.lane(), request.lanes(), [&] { return send({}); });
  return SendLane(Snapshot(database_, &view), lane, request.read(), send);
}

std::shared_ptr<FetchedBlocks> LaneReader::SharedBlocks() {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<FetchedBlocks> blocks = fetched_.lock();
  if (blocks == nullptr) fetched_ = blocks = std::make_shared<FetchedBlocks>();
  return blocks;
}

}  // namespace cleave::store
