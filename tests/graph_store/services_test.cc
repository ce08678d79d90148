#include "graph_store/services.h"

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <prometheus/registry.h>

#include <chrono>
#include <list>

#include "cleave/v1/catalog.grpc.pb.h"
#include "cleave/v1/graph_store.grpc.pb.h"
#include "common/rpc/status.h"
#include "tests/graph_store/store_fixture.h"

namespace cleave::store {
namespace {

TEST_F(StoreTest, ServesImportsAndReadsAndCountsThem) {
  prometheus::Registry registry;
  Services services(*database, registry);
  grpc::ServerBuilder builder;
  for (grpc::Service* service : services.all()) builder.RegisterService(service);
  const auto server = builder.BuildAndStart();
  const auto channel = server->InProcessChannel({});
  const auto catalog = v1::CatalogService::NewStub(channel);
  const auto graph_store = v1::GraphStoreService::NewStub(channel);

  std::list<grpc::ClientContext> contexts;
  const auto context = [&] {
    contexts.emplace_back().set_deadline(std::chrono::system_clock::now() +
                                         std::chrono::minutes(1));
    return &contexts.back();
  };
  const auto import = [&](const Input& input) {
    v1::ImportDatasetResponse response;
    const auto writer = catalog->ImportDataset(context(), &response);
    for (const auto& message : input.Messages()) writer->Write(message);
    writer->WritesDone();
    return FromGrpc(writer->Finish());
  };
  EXPECT_THAT(import({{Vertices(Integers({1, 1}))}}), IsBadInput("nodes.csv, row 3, column id"));
  ASSERT_OK(import({{}, {Edges(Integers({20}), Integers({10}))}}));

  v1::ReadTopologyRequest request;
  *request.mutable_selection() = Part(Layout(1));
  const auto reader = graph_store->ReadTopology(context(), request);
  v1::ReadTopologyResponse topology;
  ASSERT_TRUE(reader->Read(&topology));
  ASSERT_OK(FromGrpc(reader->Finish()));
  EXPECT_EQ(topology.edge_counts(), Packed<int64_t>({1, 0}));
  EXPECT_EQ(topology.sources(), Packed<int64_t>({1}));

  v1::GetDatasetResponse unknown;
  EXPECT_THAT(FromGrpc(catalog->GetDataset(context(), {}, &unknown)), IsNotFound("no dataset"));
  server->Shutdown();

  std::map<std::string, double> values;
  for (const auto& family : registry.Collect()) {
    for (const auto& metric : family.metric) {
      const std::string label = metric.label.empty() ? "" : " " + metric.label[0].value;
      values[family.name + label] = metric.counter.value + metric.gauge.value;
    }
  }
  EXPECT_EQ(values["cleave_store_datasets"], 1);
  EXPECT_EQ(values["cleave_store_imports_total stored"], 1);
  EXPECT_EQ(values["cleave_store_imports_total failed"], 1);
  EXPECT_EQ(values["cleave_store_read_bytes_total"], topology.ByteSizeLong());
  EXPECT_GT(values["cleave_store_written_bytes_total"], 0);
}

}  // namespace
}  // namespace cleave::store
