#include "sampler_service/service/client_sampling.h"

#include <algorithm>

#include "cleave/v1/catalog.grpc.pb.h"
#include "common/graph/limits.h"
#include "common/job/dataset_view.h"
#include "common/rpc/bytes.h"
#include "common/rpc/channel.h"
#include "common/rpc/graph_reader.h"
#include "common/rpc/status.h"
#include "sampler_service/subgraphs.h"

namespace cleave {
namespace {

bool IsWeighted(const v1::Dataset& dataset) {
  return std::ranges::any_of(dataset.edge_types(), &v1::EdgeType::weighted);
}

absl::StatusOr<SubgraphOptions> OptionsOf(const v1::SampleRequest& request,
                                          const v1::Dataset& dataset) {
  SubgraphOptions options = {.fanouts = {},
                             .blocks = request.blocks(),
                             .with_weights = request.with_weights(),
                             .with_places = request.with_places(),
                             .seed = request.seed()};
  if (!request.sampler().empty()) options.sampler = SamplerNamed(request.sampler());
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

GraphPart LoadWhole(const v1::Dataset& dataset, StoreClient store) {
  v1::LayoutKey whole;
  *whole.mutable_dataset() = dataset.ref();
  whole.set_parts(1);
  PartOptions options = {.columns = EdgeColumnSet()
                                        .With<edge_column::Weight>(IsWeighted(dataset))
                                        .With<edge_column::Type>(dataset.edge_types_size() > 1)};
  for (const v1::EdgeType& edges : dataset.edge_types()) options.self_loops += edges.self_loops();
  GraphReader reader(store, dataset);
  return {Processor(), reader.ReadVertices(whole, /*target=*/-1), options,
          [&](const TakeTopology& take) { reader.ReadWholeTopology(options.columns, take); }};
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
  Graph(v1::Dataset dataset, const v1::Peer& store, const std::stop_token& stop)
      : dataset_(std::move(dataset)),
        types_(TypesOf(dataset_)),
        topology_(LoadWhole(dataset_, StoreClient(store, stop))) {}

  bool Is(const v1::DatasetRef& ref) const {
    return ref.name() == dataset_.ref().name() && ref.version() == dataset_.ref().version() &&
           ref.created_unix_ms() == dataset_.created_unix_ms();
  }

  absl::Status Sample(const v1::SampleRequest& request, const Write& write) {
    CLEAVE_ASSIGN_OR_RETURN(const SubgraphOptions options, OptionsOf(request, dataset_));
    std::unique_lock lock(mutex_);
    std::unique_ptr<SubgraphBuilder> builder = std::move(idle_);
    lock.unlock();
    if (builder == nullptr) builder = std::make_unique<SubgraphBuilder>(topology_, types_);
    SubgraphSender sender(write);
    for (uint64_t step = request.first_step(); const std::string& batch : request.batches()) {
      std::vector<int32_t> seeds;
      CLEAVE_RETURN_IF_ERROR(AppendBytes(batch, seeds));
      sender.Add(builder->Build(options, seeds, static_cast<int64_t>(step++)));
    }
    sender.Flush();
    lock.lock();
    idle_ = std::move(builder);
    return absl::OkStatus();
  }

 private:
  const v1::Dataset dataset_;
  const GraphTypes types_;
  const GraphPart topology_;
  std::mutex mutex_;
  std::unique_ptr<SubgraphBuilder> idle_;
};

absl::Status ClientSampling::Sample(const v1::DrawSubgraphsRequest& request, const Write& write,
                                    const std::stop_token& stop) {
  CLEAVE_ASSIGN_OR_RETURN(const std::shared_ptr<Graph> graph, Find(request, stop));
  return graph->Sample(request.sample(), write);
}

void ClientSampling::Release() {
  const std::scoped_lock lock(mutex_);
  kept_.reset();
}

absl::StatusOr<std::shared_ptr<ClientSampling::Graph>> ClientSampling::Find(
    const v1::DrawSubgraphsRequest& request, const std::stop_token& stop) {
  const auto kept = [this](const v1::DatasetRef& ref) {
    const std::scoped_lock lock(mutex_);
    return kept_ != nullptr && kept_->Is(ref) ? kept_ : nullptr;
  };
  if (auto graph = kept(request.sample().dataset())) return graph;

  v1::GetDatasetRequest wanted;
  *wanted.mutable_dataset() = request.sample().dataset();
  v1::GetDatasetResponse stored;
  StoppableCall call(stop);
  SetDeadline(*call.context());
  CLEAVE_RETURN_IF_ERROR(FromGrpc(v1::CatalogService::Stub(Connect(request.store().address()))
                                      .GetDataset(call.context(), wanted, &stored)));
  v1::DatasetRef pinned = stored.dataset().ref();
  pinned.set_created_unix_ms(stored.dataset().created_unix_ms());
  const std::scoped_lock loading(loading_mutex_);
  if (auto graph = kept(pinned)) return graph;
  // Two graphs may not fit at once.
  Release();
  auto graph = std::make_shared<Graph>(stored.dataset(), request.store(), stop);
  const std::scoped_lock lock(mutex_);
  return kept_ = graph;
}

}  // namespace cleave
