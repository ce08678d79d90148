#include "tests/fuzz/targets.h"

#include <fstream>

#include "absl/strings/match.h"
#include "client/files/dataset_reader.h"
#include "client/files/job_file.h"
#include "tests/client/npy.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

void Write(const fs::path& path, std::string_view bytes) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
}

bool Fits(const std::string& array, int64_t rows, size_t value_bytes) {
  return array.empty() || array.size() == rows * value_bytes;
}

bool Fits(const v1::ValueColumn& column, int64_t rows) {
  if (column.kind() == v1::ValueColumn::KIND_INTEGER) return column.data().size() == rows * 8UL;
  const std::span ends = ValuesIn<uint32_t>(column.ends());
  return Fits(column.ends(), rows, 4) && Fits(column.missing(), rows, 1) &&
         std::ranges::is_sorted(ends) && column.data().size() == (ends.empty() ? 0 : ends.back());
}

bool Fits(const v1::VertexChunk& chunk, int64_t rows) {
  return Fits(chunk.ids(), rows) && Fits(chunk.labels(), rows) && Fits(chunk.splits(), rows, 1) &&
         std::ssize(chunk.features()) == rows * chunk.feature_width() * 4 &&
         std::ssize(chunk.values()) == rows * chunk.value_names_size() * 4 &&
         std::ranges::all_of(chunk.cells(), [&](const auto& cells) { return Fits(cells, rows); }) &&
         std::ranges::all_of(chunk.more_splits(),
                             [&](const auto& splits) { return std::ssize(splits) == rows; });
}

absl::Status CheckChunk(const v1::ImportDatasetRequest& request) {
  const v1::EdgeChunk& edges = request.edges();
  const bool fits = Fits(request.vertices(), request.vertices().rows()) &&
                    Fits(edges.attributes(), edges.rows()) && Fits(edges.sources(), edges.rows()) &&
                    Fits(edges.destinations(), edges.rows()) &&
                    Fits(edges.weights(), edges.rows(), 4) &&
                    Fits(edges.times(), edges.rows(), 8) && Fits(edges.splits(), edges.rows(), 1);
  // Parsing refuses a string that is not UTF-8, as the server would.
  if (fits && v1::ImportDatasetRequest().ParseFromString(request.SerializeAsString())) {
    return absl::OkStatus();
  }
  return absl::InternalError("malformed chunk: " + request.DebugString());
}

absl::Status ReadDataset(const fs::path& path) {
  CLEAVE_ASSIGN_OR_RETURN(const DatasetFiles files, DatasetFiles::Open(path));
  return files.Read(CheckChunk);
}

}  // namespace

absl::Status FuzzTarget::Read(const fs::path& folder, std::string_view bytes) const {
  // A mutation must not lead the reader out of the folder.
  if (file.ends_with(".yaml") &&
      (bytes.find_first_of("/\\") != std::string_view::npos || absl::StrContains(bytes, ".."))) {
    return BadInput("not tried");
  }
  for (const auto& [path, contents] : beside) {
    if (!fs::exists(folder / path)) Write(folder / path, contents);
  }
  Write(folder / file, bytes);
  absl::Status status = name == "job" ? ReadJobFile(folder / file, {}).status()
                                      : ReadDataset(beside.empty() ? folder / file : folder);
  if (status.ok() || (absl::IsInvalidArgument(status) && IsText(status.message()))) return status;
  return absl::InternalError(Printable(status.ToString()));
}

const std::vector<FuzzTarget>& FuzzTargets() {
  static const std::string nodes =
      "Title\n\nid;label;split;a;features\n0;x;train;0,5;\"[1, 2]\"\n1;NA;Valid;1;[3 4]\n";
  static const std::string edges =
      "src,dst,type,weight,time\n0,1,t,0.5,2024-01-31\n1,0,\"u\",2,7\n";
  static const std::vector<FuzzTarget> targets = {
      {"vertices", "nodes.csv", nodes, {{"edges.csv", edges}}},
      {"edges", "edges.csv", edges, {{"nodes.csv", nodes}}},
      {"edge_columns",
       "edges.csv",
       "src,dst,id,label,split0,split1,a,b,features\n0,1,e,x,train,val,1,2024-01-31,[1 2]\n"
       "1,0,f,,test,,NA,,[3 4]\n",
       {{"nodes.csv", "id,split0,split1\n0,train,val\n1,test,\n"}}},
      {"ogb_edges",
       "raw/edge-feat.csv",
       "1,2\nnan,4\n",
       {{"raw/edge.csv", "0,1\n1,2\n"},
        {"raw/edge-label.csv", "0.5\n1\n"},
        {"raw/num-node-list.csv", "3\n"},
        {"raw/num-edge-list.csv", "2\n"}}},
      {"manifest",
       "dataset.yaml",
       "nodes:\n- {file: n.csv, features: [a], missing: NA, text: [id], skip: 2, decimal: comma}\n"
       "edges:\n- {file: 'e.*', undirected: true, columns: {time: time}, delimiter: ','}\n"
       "graph: {file: g.txt, format: snap}\nprecision: fp16\n",
       {{"n.csv", nodes}, {"e.csv", edges}, {"g.txt", "0 1\n"}}},
      {"job", "job.yaml",
       "dataset: cora\nmodel: {type: gat, layers: 2, heads: 4}\nsampler:\n  fanouts: [10, -1]\n"
       "train: {lr: 1e-3, epochs: 2, class_weights: [1, 2.5]}\nresources: {memory: 512MiB}\n"},
      {"npy",
       "x.npy",
       NpyOf("2, 2", {1, 2, 3, 4}),
       {{"n.csv", nodes}, {"dataset.yaml", "nodes: {file: n.csv, features: x.npy}"}}},
      {"snap", "graph.txt", "# Undirected graph\n# Nodes: 3 Edges: 2\n1\t2\n2\t3\n"},
      {"mtx", "graph.mtx",
       "%%MatrixMarket matrix coordinate real skew-symmetric\n% c\n3 3 2\n2 1 .5\n3 2 -1e3\n"},
      {"metis", "graph.graph", "% c\n3 2 011 2\n1 1 2 5\n1 1 1 5 3 7\n1 1 2 7\n"},
      {"ogb",
       "raw/node-label.csv",
       "1\nnan\n0\n",
       {{"raw/edge.csv", "0,1\n1,2\n"},
        {"raw/num-node-list.csv", "3\n"},
        {"raw/num-edge-list.csv", "2\n"}}},
      {"typed_ogb",
       "raw/num-node-dict.csv",
       "a,b\n2,1\n",
       {{"raw/triplet-type-list.csv", "a,to,b\n"},
        {"raw/relations/a___to___b/edge.csv", "1,0\n"},
        {"raw/relations/a___to___b/num-edge-list.csv", "1\n"},
        {"raw/node-feat/a/node-feat.csv", "1,2\n3,4\n"},
        {"split/time/a/train.csv", "1\n"}}},
      {"dgl",
       "meta.yaml",
       "separator: ','\nnode_data:\n- {file_name: n.csv, ntype: a, graph_id_field: g}\n"
       "edge_data:\n- {file_name: e.csv, etype: [a, to, a], src_id_field: src, dst_id_field: "
       "dst}\n",
       {{"n.csv", "node_id,g,feat,train_mask\n0,0,\"1, 2\",True\n1,0,\"3, 4\",False\n"},
        {"e.csv", edges}}},
      {"graphbolt",
       "metadata.yaml",
       "graph:\n  nodes: [{type: a, num: 2}]\n  edges: [{type: 'a:to:a', format: numpy, path: "
       "e.npy}]\n"
       "feature_data: [{domain: node, type: a, name: feat, path: e.npy}]\ntasks:\n"
       "- train_set: [{type: a, data: [{name: seeds, path: s.npy}, {name: labels, path: s.npy}]}]\n"
       "  test_set: [{type: 'a:to:a', data: [{name: seeds, path: e.npy}]}]\n",
       {{"e.npy", NpyOf("2, 2", {0, 1, 1, 0})}, {"s.npy", NpyOf("1,", {1})}}},
  };
  return targets;
}

}  // namespace cleave
