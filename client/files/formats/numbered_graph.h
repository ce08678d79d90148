#pragma once

// The common form of OGB's and GraphBolt's datasets. Their readers only find the files and fill in
// a NumberedGraph, which then reads and sends them.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/files/formats/formats.h"
#include "client/files/input.h"

namespace cleave {

// A graph held in array files, much like PyG's HeteroData: the vertices of each type are numbered
// from 0, and row i of a feature or label file belongs to vertex i. An absent optional file means
// that the graph has no such data.
struct NumberedGraph {
  // A file that lists the vertices of one split, and perhaps one with a label for each of them.
  struct Subset {
    v1::Split split;
    Input vertices;
    std::optional<Input> labels = {};
  };
  struct Feature {
    std::string name;
    Input rows;
  };
  struct Vertices {
    std::string type;
    int64_t count;
    std::string origin;  // The file that has the count.
    std::vector<Feature> features = {};
    std::optional<Input> labels = {};
    std::vector<Subset> subsets = {};
  };
  struct Edges {
    std::string type;
    std::string from;
    std::string to;
    // The source and the destination of each edge, like `edge_index`.
    Input ends;
    bool by_column = false;  // Whether a NumPy array's shape is (2, edges).
    std::optional<int64_t> count = {};
    // Unspecified for the graph's own edges. Otherwise the file lists the pairs of that split.
    v1::Split split = v1::SPLIT_UNSPECIFIED;
    // A number for each edge. In a split's list of links, rows labelled 0 are negative examples,
    // and are left out.
    std::optional<Input> labels = {};
    // Each has one number for each edge. `relations` gives each its own type, in place of `type`.
    std::optional<Input> weights = {};
    std::optional<Input> times = {};
    std::optional<Input> relations = {};
    // Whether the rows of `ends` are (source, relation, destination), in place of `relations`.
    bool triples = false;
    std::vector<Feature> features = {};
  };

  // Null if there is no such type.
  Vertices* Find(const std::string& type);
  // Keeps the features that `source` names, in that order. Without names, a type keeps just the one
  // called "feat" if it has that. If it has not, an edge type keeps all but labels and masks, as a
  // vertex type does with `or_all`.
  absl::Status ChooseFeatures(const GraphSource& source, bool or_all, const Note& note);
  // Reads the files, and sends the vertex chunks and then the edge chunks.
  absl::Status Send(const Sending& sending) const;

  std::vector<Vertices> vertices;
  std::vector<Edges> edges;
};

}  // namespace cleave
