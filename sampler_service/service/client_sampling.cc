#include "sampler_service/service/client_sampling.h"

#include <algorithm>
#include <optional>

#include "cleave/v1/catalog.grpc.pb.h"
#include "common/graph/limits.h"
#include "common/job/dataset_view.h"
#include "common/job/job_config.h"
#include "common/rpc/bytes.h"
#include "common/rpc/channel.h"
#include "common/rpc/graph_reader.h"
#include "common/rpc/status.h"
#include "sampler_service/subgraphs.h"
#include "sampler_service/timed/time_order.h"
#include "sampler_service/timed/timed_subgraphs.h"

namespace cleave {
namespace {

bool IsWeighted(const v1::Dataset& dataset) {
  return std::ranges::any_of(dataset.edge_types(), &v1::EdgeType::weighted);
}

absl::Status CheckSeedTimes(const v1::SampleRequest& request) {
  if (request.window() < 0) return BadInput("the window is negative");
  if (request.times().empty() && (request.window() > 0 || request.sampler() == kLatestSampler)) {
    return BadInput("a window and the latest edges need a time for each seed");
  }
  const auto fits = [](const std::string& seeds, const std::string& times) {
    return seeds.size() * sizeof(int64_t) == times.size() * sizeof(int32_t);
  };
  if (!request.times().empty() && !std::ranges::equal(request.batches(), request.times(), fits)) {
    return BadInput("the times must be one for each seed of each batch");
  }
  return absl::OkStatus();
}

absl::StatusOr<SubgraphOptions> OptionsOf(const v1::SampleRequest& request,
                                          const v1::Dataset& dataset) {
  CLEAVE_RETURN_IF_ERROR(CheckSeedTimes(request));
  SubgraphOptions options = {.fanouts = {},
                             .blocks = request.blocks(),
                             .with_weights = request.with_weights(),
                             .with_places = request.with_places(),
                             .seed = request.seed(),
                             .latest = request.sampler() == kLatestSampler,
                             .window = request.window()};
  if (!request.sampler().empty() && !options.latest)
    options.sampler = SamplerNamed(request.sampler());
  if ((options.with_weights || ReadsWeights(options.sampler)) && !IsWeighted(dataset)) {
    return BadInput("the dataset's edges have no weights");
  }
  const auto& fanouts = request.fanouts();
  const int types = dataset.edge_types_size();
  if (types == 0) return BadInput("the dataset has no edges");
  if (fanouts.empty() || fanouts.size() % types != 0 || fanouts.size() / types > kMaxLayers) {
    return BadInput("there are ", fanouts.size(), " fanouts; each of 1 to ", kMaxLayers,
                    " hops needs ", types, ", one for each edge type");
  }
  for (const int32_t fanout : fanouts) {
    if (fanout >= kAllNeighbors && fanout <= kMaxFanout) continue;
    return BadInput("a fanout is ", fanout, "; it must be 0 to ", kMaxFanout, ", or -1 for all");
  }
  for (auto hop = fanouts.begin(); hop != fanouts.end(); hop += types) {
    options.fanouts.emplace_back(hop, hop + types);
  }
  return options;
}

struct WholeGraph {
  GraphPart part;
  // Only in time order: the weights in the store's order, as they are. TimedSampling scales its
  // own.
  std::vector<float> weights;
};

WholeGraph LoadWhole(const v1::Dataset& dataset, StoreClient store, bool in_time_order) {
  v1::LayoutKey whole;
  *whole.mutable_dataset() = dataset.ref();
  whole.set_parts(1);
  const bool weighted = IsWeighted(dataset);
  PartOptions options = {.columns = EdgeColumnSet()
                                        .With<edge_column::Weight>(weighted)
                                        .With<edge_column::Type>(dataset.edge_types_size() > 1)
                                        .With<edge_column::Time>(in_time_order)};
  options.needs.edge_ids = in_time_order;
  for (const v1::EdgeType& edges : dataset.edge_types()) options.self_loops += edges.self_loops();
  GraphReader reader(store, dataset);
  const VertexTable vertices = reader.ReadVertices(whole, /*target=*/-1);
  std::vector<float> weights;
  const auto scan = [&](bool held_out, const TakeEdge& take) {
    const auto keep = [&](const TypedEdge& edge) {
      if (weighted) weights.push_back(edge.weight);
      take(edge);
    };
    reader.ScanPart(whole, /*part=*/0, vertices, held_out, keep, weighted);
  };
  GraphPart part(Processor(), vertices, options, [&](const TakeTopology& take) {
    if (in_time_order) {
      ReadInTimeOrder(scan, vertices, /*part=*/0, reader.ReadVertexTimes(), nullptr, take);
    } else {
      reader.ReadWholeTopology(options.columns, take);
    }
  });
  return {std::move(part), std::move(weights)};
}

// Packs subgraphs into full messages, since each message costs as much as a small subgraph.
class SubgraphSender {
 public:
  explicit SubgraphSender(const ClientSampling::Write& write) : write_(write) {}

  void Add(const Subgraph& subgraph) {
    v1::SubgraphShape& shape = *message_.add_shapes();
    shape.mutable_vertex_counts()->Assign(subgraph.vertex_counts.begin(),
                                          subgraph.vertex_counts.end());
    shape.mutable_edge_counts()->Assign(subgraph.edge_counts.begin(), subgraph.edge_counts.end());
    shape_bytes_ += shape.ByteSizeLong();
    for (const std::vector<int32_t>& vertices : subgraph.vertices) Append(AsBytes(vertices));
    for (const std::vector<int32_t>& seeds : subgraph.seeds) Append(AsBytes(seeds));
    for (const Subgraph::Edges& edges : subgraph.edges) {
      Append(AsBytes(edges.sources));
      Append(AsBytes(edges.destinations));
      Append(AsBytes(edges.weights));
      Append(AsBytes(edges.places));
    }
    if (shape_bytes_ >= kChunkBytes) Flush();
  }

  void Flush() {
    if (!message_.shapes().empty() || !message_.data().empty()) write_(response_);
    message_.Clear();
    shape_bytes_ = 0;
  }

 private:
  void Append(std::string_view bytes) {
    while (!bytes.empty()) {
      const std::string_view some = bytes.substr(0, kChunkBytes - message_.data().size());
      message_.mutable_data()->append(some);
      bytes.remove_prefix(some.size());
      if (message_.data().size() == kChunkBytes) Flush();
    }
  }

  const ClientSampling::Write& write_;
  v1::DrawSubgraphsResponse response_;
  v1::SampleResponse& message_ = *response_.mutable_piece();
  size_t shape_bytes_ = 0;
};

}  // namespace

class ClientSampling::Graph {
 public:
  explicit Graph(v1::Dataset dataset) : dataset_(std::move(dataset)), types_(TypesOf(dataset_)) {}

  bool Is(const v1::DatasetRef& ref) const {
    return ref.name() == dataset_.ref().name() && ref.version() == dataset_.ref().version() &&
           ref.created_unix_ms() == dataset_.created_unix_ms();
  }

  absl::Status Sample(const v1::DrawSubgraphsRequest& draw, const Write& write,
                      const std::stop_token& stop) {
    const v1::SampleRequest& request = draw.sample();
    CLEAVE_ASSIGN_OR_RETURN(const SubgraphOptions options, OptionsOf(request, dataset_));
    const bool timed = !request.times().empty();
    const WholeGraph& graph = Load(timed, draw.store(), stop);
    SubgraphSender sender(write);
    CLEAVE_RETURN_IF_ERROR(timed ? SampleByTime(graph, options, request, sender)
                                 : SampleTimeless(graph, options, request, sender));
    sender.Flush();
    return absl::OkStatus();
  }

 private:
  const WholeGraph& Load(bool in_time_order, const v1::Peer& store, const std::stop_token& stop) {
    Topology& topology = in_time_order ? in_time_order_ : as_stored_;
    const std::scoped_lock lock(topology.mutex);
    if (!topology.graph) {
      topology.graph.emplace(LoadWhole(dataset_, StoreClient(store, stop), in_time_order));
    }
    return *topology.graph;
  }

  absl::Status SampleTimeless(const WholeGraph& graph, const SubgraphOptions& options,
                              const v1::SampleRequest& request, SubgraphSender& sender) {
    std::unique_lock lock(mutex_);
    std::unique_ptr<SubgraphBuilder> builder = std::move(idle_);
    lock.unlock();
    if (builder == nullptr) builder = std::make_unique<SubgraphBuilder>(graph.part, types_);
    for (uint64_t step = request.first_step(); const std::string& batch : request.batches()) {
      std::vector<int32_t> seeds;
      CLEAVE_RETURN_IF_ERROR(AppendBytes(batch, seeds));
      sender.Add(builder->Build(options, seeds, static_cast<int64_t>(step++)));
    }
    lock.lock();
    idle_ = std::move(builder);
    return absl::OkStatus();
  }

  absl::Status SampleByTime(const WholeGraph& graph, const SubgraphOptions& options,
                            const v1::SampleRequest& request, SubgraphSender& sender) const {
    TimedSubgraphBuilder builder(graph.part, graph.weights, types_, options);
    uint64_t step = request.first_step();
    for (int batch = 0; batch < request.batches_size(); ++batch) {
      std::vector<int32_t> vertices;
      std::vector<int64_t> times;
      CLEAVE_RETURN_IF_ERROR(AppendBytes(request.batches(batch), vertices));
      CLEAVE_RETURN_IF_ERROR(AppendBytes(request.times(batch), times));
      std::vector<TimedVertex> seeds(vertices.size());
      for (size_t i = 0; i < seeds.size(); ++i) seeds[i] = {CutoffAfter(times[i]), vertices[i]};
      sender.Add(builder.Build(seeds, static_cast<int64_t>(step++)));
    }
    return absl::OkStatus();
  }

  // Loaded by the first call that needs it.
  struct Topology {
    std::mutex mutex;
    std::optional<WholeGraph> graph;
  };

  const v1::Dataset dataset_;
  const GraphTypes types_;
  Topology as_stored_;
  Topology in_time_order_;
  std::mutex mutex_;
  std::unique_ptr<SubgraphBuilder> idle_;
};

absl::Status ClientSampling::Sample(const v1::DrawSubgraphsRequest& request, const Write& write,
                                    const std::stop_token& stop) {
  CLEAVE_ASSIGN_OR_RETURN(const std::shared_ptr<Graph> graph, Find(request, stop));
  return graph->Sample(request, write, stop);
}

void ClientSampling::Release() {
  const std::scoped_lock lock(mutex_);
  kept_.reset();
}

absl::StatusOr<std::shared_ptr<ClientSampling::Graph>> ClientSampling::Find(
    const v1::DrawSubgraphsRequest& request, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (kept_ != nullptr && kept_->Is(request.sample().dataset())) return kept_;
  lock.unlock();

  v1::GetDatasetRequest wanted;
  *wanted.mutable_dataset() = request.sample().dataset();
  v1::GetDatasetResponse stored;
  StoppableCall call(stop);
  SetDeadline(*call.context());
  CLEAVE_RETURN_IF_ERROR(FromGrpc(v1::CatalogService::Stub(Connect(request.store().address()))
                                      .GetDataset(call.context(), wanted, &stored)));
  v1::DatasetRef pinned = stored.dataset().ref();
  pinned.set_created_unix_ms(stored.dataset().created_unix_ms());
  lock.lock();
  // This frees the last graph before the next is loaded, since two may not fit at once.
  if (kept_ == nullptr || !kept_->Is(pinned)) kept_ = std::make_shared<Graph>(stored.dataset());
  return kept_;
}

}  // namespace cleave
