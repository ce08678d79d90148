#include "sampler_service/service/layouts/compute_layout.h"

#include <bit>
#include <numeric>

#include "common/graph/stopwatch.h"
#include "common/job/dataset_view.h"
#include "common/job/job_config.h"
#include "common/job/planning/layout_choice.h"
#include "common/job/validation/dataset_fit.h"
#include "common/rpc/attempt_calls.h"
#include "common/rpc/graph_reader.h"
#include "partition/halos.h"
#include "partition/methods.h"
#include "partition/quality.h"
#include "sampler_service/service/layouts/layout_rows.h"

namespace cleave {
namespace {

Adjacency ReadInEdges(GraphReader& reader, const v1::Dataset& dataset, bool with_weights,
                      const Effort& effort) {
  int64_t most = 0;
  for (const v1::EdgeType& edges : dataset.edge_types()) most += edges.count();
  Adjacency graph(VertexCount(dataset), most, with_weights, effort);
  std::vector<int32_t> sources;
  std::vector<int32_t> weights;
  const EdgeColumnSet columns = EdgeColumnSet().With<edge_column::Weight>(with_weights);
  reader.ReadWholeTopology(columns, [&](const TopologyChunk& chunk) {
    for (const int64_t count : chunk.edge_counts) graph.AddVertex(count);
    sources.assign(chunk.sources.begin(), chunk.sources.end());
    const std::span stored = chunk.columns.Get<edge_column::Weight>();
    weights.resize(stored.size());
    std::ranges::transform(stored, weights.begin(), std::bit_cast<int32_t, float>);
    graph.AddEntries({sources, weights});
  });
  return graph;
}

LayoutInput ReadInput(const v1::ComputeLayoutRequest& request, StoreClient& store, Effort effort) {
  const v1::JobConfig& config = request.layout().config();
  const v1::ParallelConfig& parallel = config.parallel();
  const v1::Dataset& dataset = request.dataset();
  GraphReader reader(store, dataset);
  if (const int64_t budget = LayoutPagingBudget(config, dataset); budget > 0) {
    effort.memory_bytes = budget;
  }
  const SamplerType sampler = SamplerOf(config.sampler());
  const bool samples =
      parallel.partitioner() == "presample" || request.layout().traffic_steps() > 0;
  const bool ignores_edges = parallel.partitioner() == "hash" && parallel.balance() != "edges" &&
                             parallel.order() == kNativeOrder && !request.measure() &&
                             !request.halos() && !samples;
  LayoutInput input(ignores_edges
                        ? Adjacency::Edgeless(static_cast<int32_t>(VertexCount(dataset)))
                        : ReadInEdges(reader, dataset, samples && ReadsWeights(sampler), effort),
                    reader.ReadSplits(), effort);
  input.type_starts = TypesOf(dataset).starts;
  input.sampling = {sampler,
                    {config.sampler().fanouts().begin(), config.sampler().fanouts().end()},
                    config.train().batch_size()};
  if (NeedsEmbeddings(config)) {
    const int64_t width = EmbedPartWidth(config, dataset);
    input.embeddings = {width, store.ReadLogits(request.layout().embeddings(), dataset, width)};
  }
  return input;
}

v1::Traffic TrafficOf(const Owners& owners, const v1::MakeLayoutRequest& wanted,
                      LayoutInput& input) {
  const Traffic traffic = MeasureTraffic(input.presampling(), owners, PartCount(wanted.config()),
                                         wanted.config().train().seed(), wanted.traffic_steps());
  v1::Traffic message;
  message.set_crossing(traffic.crossing);
  message.set_load_imbalance(traffic.load_imbalance);
  message.mutable_rows()->Assign(traffic.rows.begin(), traffic.rows.end());
  return message;
}

std::vector<int32_t> Positions(const Owners& owners, int parts, std::vector<int32_t> rows) {
  std::vector<int32_t> starts(parts + 1);
  for (const int32_t owner : owners) ++starts[owner + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (size_t vertex = 0; vertex < rows.size(); ++vertex) rows[vertex] += starts[owners[vertex]];
  return rows;
}

void Measure(const Partitioning& partitioning, int parts, std::span<const int32_t> positions,
             LayoutInput& input, v1::LayoutReport& report) {
  const auto& [owners, edges] = partitioning;
  const PartitionQuality quality = MeasurePartition(input.in_edges(), input.simple(),
                                                    input.splits(), owners, parts, input.effort());
  report.set_edge_cut(quality.edge_cut);
  report.set_vertex_balance(quality.vertex_balance);
  report.set_edge_balance(edges ? BalanceOf(edges->loads()) : quality.edge_balance);
  report.set_train_balance(quality.train_balance);
  report.set_replication_factor(edges ? edges->ReplicationFactor(input.in_edges())
                                      : quality.replication_factor);
  const Gaps gaps = MeasureGaps(input.simple(), positions);
  report.mutable_gaps()->set_average(gaps.average);
  report.mutable_gaps()->set_bandwidth(gaps.bandwidth);
  report.mutable_gaps()->set_average_bandwidth(gaps.average_bandwidth);
  report.mutable_gaps()->set_mean_log2(gaps.mean_log2);
}

std::pair<Partitioning, Order> Compute(const v1::JobConfig& config, LayoutInput& input) {
  const v1::ParallelConfig& parallel = config.parallel();
  return {Partition(parallel.partitioner(), PartCount(config), parallel.balance(), input),
          Reorder(parallel.order(), input)};
}

// From the layout of an earlier version, unless this one has `stored` its own.
std::pair<Partitioning, Order> Update(StoreClient& store, const v1::LayoutKey& key, bool stored,
                                      const v1::JobConfig& config, LayoutInput& input) {
  Owners owners;
  std::vector<int32_t> rows;
  store.ReadLayout(key, /*inherited=*/true, owners, rows);
  // New vertices have the owner -1, and so come last.
  Order order(owners.size());
  std::iota(order.begin(), order.end(), 0);
  if (!key.order().empty()) {
    std::ranges::stable_sort(order, {}, [&](int32_t vertex) {
      return std::pair(static_cast<uint32_t>(owners[vertex]), rows[vertex]);
    });
  }
  if (!stored) ExtendPartition(key.parts(), config.parallel().balance(), input, owners);
  return {Partitioning{std::move(owners)}, std::move(order)};
}

v1::ComputeLayoutResponse DescribeHalos(const Owners& owners, const v1::JobConfig& config,
                                        const LayoutInput& input) {
  v1::ComputeLayoutResponse response;
  for (const auto& [vertices, edges] : MeasureHalos(input.in_edges(), owners, PartCount(config),
                                                    config.model().layers(), input.effort())) {
    v1::Halo& halo = *response.add_halos();
    halo.mutable_vertices()->Assign(vertices.begin(), vertices.end());
    halo.mutable_edges()->Assign(edges.begin(), edges.end());
  }
  return response;
}

// That of the new layout, and of the job's current one if the request names it.
void AddTraffic(const v1::ComputeLayoutRequest& request, const Owners& owners, StoreClient& store,
                LayoutInput& input, v1::ComputeLayoutResponse& response) {
  const v1::MakeLayoutRequest& wanted = request.layout();
  *response.mutable_layout()->mutable_report()->mutable_traffic() =
      TrafficOf(owners, wanted, input);
  if (!request.has_current()) return;
  if (request.current().parts() != PartCount(wanted.config())) {
    throw std::invalid_argument("the layouts' parts differ");
  }
  *response.mutable_current_traffic() =
      TrafficOf(store.ReadOwners(request.current()), wanted, input);
}

void ExportLayout(const v1::ComputeLayoutRequest& request, const Partitioning& partitioning,
                  const std::vector<int32_t>& positions, StoreClient& store, LayoutInput& input,
                  const std::function<void(const v1::ComputeLayoutResponse&)>& send) {
  const auto rows = request.layout().rows();
  v1::ComputeLayoutResponse response;
  LayoutRows exported(store, request.dataset(), *response.mutable_layout()->mutable_rows(),
                      [&] { send(response); });
  if (rows == v1::LAYOUT_EXPORT_EDGE_PARTS) {
    exported.SendEdges(input.in_edges(), partitioning.edges.value());
  } else {
    exported.SendVertices(rows == v1::LAYOUT_EXPORT_PARTS ? partitioning.owners : positions);
  }
}

}  // namespace

void ComputeLayout(const v1::ComputeLayoutRequest& request, int threads,
                   const std::stop_token& stop,
                   const std::function<void(const v1::ComputeLayoutResponse&)>& send) {
  const v1::MakeLayoutRequest& wanted = request.layout();
  const v1::JobConfig& config = wanted.config();
  CheckComplete(config);
  ThrowIfFailed(CheckLayoutRequest(wanted, request.dataset()));
  if (!FitLayoutToBudget(config, request.dataset()).decisions.empty()) {
    throw std::invalid_argument("the layout's methods do not fit resources.memory");
  }
  const v1::JobConfig named = WithLayoutOfJob(config, wanted.embeddings().job_id());
  v1::ComputeLayoutResponse response;
  v1::LayoutReport& report = *response.mutable_layout()->mutable_report();
  report.set_partitioner(named.parallel().partitioner());
  report.set_order(named.parallel().order());

  Stopwatch stopwatch;
  StoreClient store(request.store(), stop);
  LayoutInput input = ReadInput(request, store, {.threads = threads, .stop = stop});
  report.set_load_seconds(stopwatch.seconds());

  const v1::LayoutKey key = LayoutKeyOf(named, request.dataset());
  const v1::HasLayoutResponse known = store.HasLayout(key);
  if (request.halos() && known.stored()) {
    send(DescribeHalos(store.ReadOwners(key), config, input));
    return;
  }

  stopwatch.Restart();
  const int parts = PartCount(config);
  const bool updates = known.inherited() && wanted.rows() != v1::LAYOUT_EXPORT_EDGE_PARTS;
  const auto [partitioning, order] =
      updates ? Update(store, key, known.stored(), config, input) : Compute(config, input);
  const Owners& owners = partitioning.owners;
  std::vector<int32_t> rows = RowsWithinParts(owners, parts, order);
  report.set_seconds(stopwatch.seconds());

  store.WriteLayout(key, owners, rows);
  if (request.halos()) {
    send(DescribeHalos(owners, config, input));
    return;
  }
  const std::vector<int32_t> positions = Positions(owners, parts, std::move(rows));
  if (request.measure()) Measure(partitioning, parts, positions, input, report);
  if (wanted.traffic_steps() > 0) AddTraffic(request, owners, store, input, response);
  send(response);
  if (wanted.rows() != v1::LAYOUT_EXPORT_UNSPECIFIED) {
    ExportLayout(request, partitioning, positions, store, input, send);
  }
}

}  // namespace cleave
