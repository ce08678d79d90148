#include "graph_store/import/graph_writer.h"

#include <algorithm>
#include <future>
#include <numeric>
#include <tuple>
#include <utility>

#include "common/job/validation/dataset_fit.h"
#include "common/rpc/bytes.h"
#include "graph_store/array_writer.h"
#include "graph_store/import/adjacency.h"
#include "graph_store/import/feature_columns.h"
#include "graph_store/import/vertex_writer.h"
#include "graph_store/scratch/row_order.h"

namespace cleave::store {
namespace {

// The description travels in one message, with space for a job's settings beside it.
constexpr size_t kMaxDescriptionBytes = size_t{16} << 20;

// Sorts the edge types by name and endpoints, describes them, and takes the graph's edges.
UnsortedEdges NumberEdgeTypes(InputGraph& graph, const std::vector<uint32_t>& type_ranks,
                              v1::Dataset& dataset) {
  const std::deque<InputEdgeType>& inputs = graph.edge_types();
  const std::vector<uint32_t> name_ranks = RanksOf(graph.edge_type_names().Sort());
  std::vector<uint32_t> order(inputs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](uint32_t code) {
    const InputEdgeType& input = inputs[code];
    return std::tuple(name_ranks[input.name_code], type_ranks[input.from], type_ranks[input.to]);
  });
  const std::vector<uint32_t> ranks = RanksOf(order);

  UnsortedEdges edges{std::move(graph.edge_batches())};
  edges.columns[kTypeColumn.kIndex] = inputs.size() > 1;
  edges.most_in_edges.resize(type_ranks.size());
  for (size_t i = 0; i < inputs.size(); ++i) dataset.add_edge_types();
  for (size_t code = 0; code < inputs.size(); ++code) {
    const InputEdgeType& input = inputs[code];
    EdgeTypeNumbers& numbers = edges.types.emplace_back();
    numbers.type = ranks[code];
    numbers.reverse_type = input.reverse_type < 0 ? numbers.type : ranks[input.reverse_type];
    numbers.from = type_ranks[input.from];
    numbers.to = type_ranks[input.to];
    edges.most_in_edges[numbers.to] += input.rows;
    edges.most_in_edges[numbers.from] += input.undirected_rows;
    edges.columns |= input.columns;

    v1::EdgeType& type = *dataset.mutable_edge_types(numbers.type);
    type.set_name(input.name);
    type.set_key_column(input.key_column);
    type.set_dropped(input.dropped);
    type.set_from(numbers.from);
    type.set_to(numbers.to);
    type.set_undirected(input.reverse_type >= 0);
    type.set_symmetric(input.reverse_type < 0 && input.from == input.to &&
                       (input.asymmetry == 0 || input.asymmetry_of_messages == 0));
    const int32_t reverse = input.undirected_rows > 0 ? numbers.reverse_type : numbers.type;
    DeclareColumns(input.columns, type);
    DeclareColumns(input.columns, *dataset.mutable_edge_types(reverse));
  }
  return edges;
}

// Rows of cells differ in size, so only their places are sorted, and each row is then fetched.
absl::Status WriteCells(InputGraph& graph, InputVertices& input, int32_t type,
                        const std::vector<uint32_t>& stable_ids, Draft& draft) {
  if (input.cell_places.size() == 0) return absl::OkStatus();
  ArrayWriter cells(draft, {Array::kCells, type});
  ArrayWriter places(draft, {Array::kCellPlaces, type});
  std::string pending;
  std::string row;
  int64_t written = 0;
  const auto copy = [&](std::string_view bytes) {
    pending += bytes;
    for (const auto [offset, size] : ValuesIn<CellsPlace>(pending)) {
      row.resize(size);
      input.cells.Read(offset, row.data(), size);
      CLEAVE_RETURN_IF_ERROR(cells.Append(row));
      places.Add(CellsPlace{std::exchange(written, written + size), size});
    }
    pending.erase(0, pending.size() - pending.size() % sizeof(CellsPlace));
    return places.status();
  };
  CLEAVE_RETURN_IF_ERROR(ReadRowsByKey(std::move(input.cell_places), stable_ids, graph.disk(),
                                       graph.budget().feature_sort_bytes(), copy));
  CLEAVE_RETURN_IF_ERROR(cells.Finish());
  return places.Finish();
}

absl::Status WriteFeatures(InputGraph& graph, const std::vector<uint32_t>& type_order,
                           const std::vector<std::vector<uint32_t>>& stable_ids, Draft& draft) {
  for (int32_t type = 0; type < std::ssize(type_order); ++type) {
    InputVertices& input = graph.vertex_types()[type_order[type]];
    const auto write = [&](Array array, Spool& rows, size_t row_bytes,
                           const std::vector<uint32_t>& keys) -> absl::Status {
      if (row_bytes == 0) return absl::OkStatus();
      ArrayWriter writer = ArrayWriter::OfRows(draft, {array, type}, row_bytes);
      CLEAVE_RETURN_IF_ERROR(
          ReadRowsByKey(std::move(rows), keys, graph.disk(), graph.budget().feature_sort_bytes(),
                        [&](std::string_view bytes) { return writer.Append(bytes); }));
      return writer.Finish();
    };
    CLEAVE_RETURN_IF_ERROR(write(Array::kFeatures, input.features,
                                 input.described.feature_width() * BytesOf(input.precision),
                                 stable_ids[type]));
    CLEAVE_RETURN_IF_ERROR(WriteCells(graph, input, type, stable_ids[type], draft));
    std::vector<uint32_t> value_ids = std::move(input.value_codes);
    for (uint32_t& code : value_ids) code = stable_ids[type][code];
    CLEAVE_RETURN_IF_ERROR(write(Array::kValues, input.values,
                                 input.value_names.size() * sizeof(float),
                                 value_ids.empty() ? stable_ids[type] : value_ids));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckDescriptionSize(const v1::Dataset& dataset) {
  if (dataset.ByteSizeLong() <= kMaxDescriptionBytes) return absl::OkStatus();
  return BadInput("the names of the dataset's classes, types and columns take ",
                  dataset.ByteSizeLong(), " bytes; the limit is ", kMaxDescriptionBytes,
                  ". If the labels are quantities, say so in dataset.yaml as values: label");
}

absl::StatusOr<v1::Dataset> WriteGraph(InputGraph& graph, bool require_trainable, Draft& draft) {
  v1::Dataset dataset;
  const std::vector<uint32_t> type_order = graph.vertex_type_names().Sort();
  std::vector<std::vector<uint32_t>> stable_ids(type_order.size());
  for (int32_t type = 0; type < std::ssize(type_order); ++type) {
    CLEAVE_ASSIGN_OR_RETURN(stable_ids[type],
                            WriteVertices(graph.vertex_types()[type_order[type]], type,
                                          *dataset.add_vertex_types(), draft));
    CLEAVE_RETURN_IF_ERROR(graph.tables().WriteTargets(type_order[type], stable_ids[type], type,
                                                       *dataset.mutable_vertex_types(type), draft));
  }
  if (require_trainable) {
    const InputVertices& first = graph.vertex_types().front();
    CLEAVE_RETURN_IF_ERROR(
        Annotate(CheckTrainable(dataset), first.declared ? first.file : "there is no vertex file"));
  }
  UnsortedEdges edges = NumberEdgeTypes(graph, RanksOf(type_order), dataset);
  CLEAVE_RETURN_IF_ERROR(std::move(graph.edge_attributes()).Pack(edges, dataset));
  CLEAVE_RETURN_IF_ERROR(CheckDescriptionSize(dataset));
  std::future<absl::Status> features = std::async(
      std::launch::async, [&] { return WriteFeatures(graph, type_order, stable_ids, draft); });
  CLEAVE_RETURN_IF_ERROR(WriteInEdges(std::move(edges), stable_ids, graph.disk(),
                                      graph.budget().edge_sort_bytes(), dataset, draft));
  CLEAVE_RETURN_IF_ERROR(features.get());
  return dataset;
}

}  // namespace cleave::store
