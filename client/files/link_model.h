#pragma once

// Reads the results folder of a link prediction job, so that the client can score pairs without a
// server. link_scores.h does the scoring.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace cleave {

// How scores and recommendations show the user's ids, which travel as text.
struct IdFormat {
  bool integers = false;   // Whether those of every vertex type are.
  std::string given_type;  // As `VertexType.id_type`, if all types share it.
};

// The vertices' embeddings, which stay on disk, and the decoder's weights for each edge type.
// Whatever is wrong with the files is INVALID_ARGUMENT.
class LinkModel {
 public:
  struct EdgeType {
    std::string name;
    std::string from;
    std::string to;
    // Whether the job was trained to predict edges of this type.
    bool predicted = false;
    // DistMult's relation vector. Empty if the decoder is a plain dot product.
    std::vector<float> vector;
  };
  // Takes a vertex's type, the user's id and the embedding. The type is empty if the graph has only
  // one.
  using Visit =
      std::function<void(std::string_view type, const std::string& id, std::span<const float>)>;

  static absl::StatusOr<LinkModel> Open(const std::filesystem::path& results);

  // The predicted edge type that ChooseLinkType picks. The pointer lives as long as the model.
  absl::StatusOr<const EdgeType*> Find(const std::string& name, const std::string& from) const;

  // Streams every vertex's embedding, by type and stable id.
  absl::Status ForEachVertex(const Visit& visit) const;
  // Whether the graph has several vertex types.
  bool typed() const { return typed_; }
  const IdFormat& ids() const { return ids_; }

 private:
  std::filesystem::path embeddings_;
  std::vector<EdgeType> edge_types_;
  IdFormat ids_;
  bool typed_ = false;
};

}  // namespace cleave
