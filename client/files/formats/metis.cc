// METIS's graph file: a header, and then a line of neighbours for each vertex, from 1.

#include <bit>
#include <limits>

#include "client/files/formats/chunk_senders.h"
#include "client/files/formats/readers.h"
#include "client/files/formats/words.h"
#include "common/graph/keyed_random.h"
#include "common/graph/limits.h"

namespace cleave {
namespace {

class MetisReader {
 public:
  MetisReader(LineReader lines, const Sending& sending)
      : lines_(std::move(lines)), sending_(sending) {
    lines_.AllowAnyBytesAfter('%');
  }

  absl::Status Send() {
    CLEAVE_RETURN_IF_ERROR(ReadHeader());
    CLEAVE_RETURN_IF_ERROR(SendBareVertices(lines_.name(), "", vertices_, sending_));
    v1::EdgeChunk common;
    common.mutable_origin()->set_file(lines_.name() + " (as a list of edges)");
    common.set_undirected(true);
    EdgeSender sender(common, sending_.sink);
    for (int64_t vertex = 1; vertex <= vertices_; ++vertex) {
      CLEAVE_ASSIGN_OR_RETURN(const bool more, NextWords(lines_, /*skips_empty=*/false, words_));
      // Editors drop the empty lines of isolated vertices from the end.
      if (!more && listed_ == 2 * edges_) break;
      if (!more) {
        return BadInput(lines_.name(), ": is cut short: it lists ", vertex - 1, " of its ",
                        vertices_, " vertices");
      }
      CLEAVE_RETURN_IF_ERROR(ReadNeighbors(vertex, sender));
    }
    CLEAVE_RETURN_IF_ERROR(CheckEnd());
    return sender.Finish();
  }

 private:
  absl::Status ReadHeader() {
    CLEAVE_ASSIGN_OR_RETURN(const bool any, NextWords(lines_, /*skips_empty=*/true, words_));
    if (!any) return BadInput(lines_.name(), ": is empty");
    if (words_.size() < 2 || words_.size() > 4) {
      return lines_.BadLine("is not METIS's header, VERTICES EDGES [FORMAT [WEIGHTS]]");
    }
    constexpr int64_t kMostEdges = std::numeric_limits<int64_t>::max() / 2;
    CLEAVE_ASSIGN_OR_RETURN(vertices_,
                            IntegerIn(lines_, words_[0], "the count of vertices", 0, kMaxVertices));
    CLEAVE_ASSIGN_OR_RETURN(edges_,
                            IntegerIn(lines_, words_[1], "the count of edges", 0, kMostEdges));
    const std::string_view digits = words_.size() > 2 ? words_[2] : "0";
    if (digits.size() > 3 || digits.find_first_not_of("01") != std::string_view::npos) {
      return lines_.BadLine("the format is ", Quoted(digits),
                            "; it must be up to three digits 0 or 1");
    }
    const std::string format = std::string(3 - digits.size(), '0').append(digits);
    CLEAVE_ASSIGN_OR_RETURN(const int64_t weights,
                            IntegerIn(lines_, words_.size() > 3 ? words_[3] : "1",
                                      "the count of a vertex's weights", 0, kMaxVertices));
    leading_ = (format[0] - '0') + (format[1] - '0') * std::max<int64_t>(weights, 1);
    weighted_ = format[2] == '1';
    if (leading_ > 0) sending_.note(lines_.name() + ": not used: the vertices' sizes and weights");
    return absl::OkStatus();
  }

  // Sends an edge from its lower end.
  absl::Status ReadNeighbors(int64_t vertex, EdgeSender& sender) {
    const size_t stride = weighted_ ? 2 : 1;
    if (words_.size() < leading_ || (words_.size() - leading_) % stride != 0) {
      return lines_.BadLine("has ", words_.size(),
                            " numbers, which the header's format does not allow");
    }
    for (size_t i = leading_; i < words_.size(); i += stride, ++listed_) {
      CLEAVE_ASSIGN_OR_RETURN(const int64_t other,
                              IntegerIn(lines_, words_[i], "a neighbour", 1, vertices_));
      if (other == vertex)
        return lines_.BadLine("vertex ", vertex, " lists itself, which METIS does not allow");
      std::optional<float> weight;
      if (weighted_) {
        CLEAVE_ASSIGN_OR_RETURN(weight, WeightIn(lines_, words_[i + 1]));
      }
      const uint64_t hash = KeyedRandom(std::min(vertex, other), Purpose::kLayout)
                                .With(std::max(vertex, other))
                                .With(std::bit_cast<int32_t>(weight.value_or(0)))
                                .key();
      unmatched_ += vertex < other ? hash : -hash;
      if (vertex < other) CLEAVE_RETURN_IF_ERROR(sender.Add(++sent_, vertex, other, weight));
    }
    return absl::OkStatus();
  }

  absl::Status CheckEnd() {
    CLEAVE_ASSIGN_OR_RETURN(const bool more, NextWords(lines_, /*skips_empty=*/true, words_));
    if (more) {
      return lines_.BadLine("is past the header's ", vertices_,
                            " vertices; an empty line is a vertex too");
    }
    if (listed_ != 2 * edges_) {
      return BadInput(lines_.name(), ": the header has ", edges_, " edges, so there must be ",
                      2 * edges_, " neighbours, but there are ", listed_);
    }
    if (unmatched_ == 0) return absl::OkStatus();
    return BadInput(lines_.name(),
                    ": is not symmetric; both ends of an edge must list it, with one weight");
  }

  LineReader lines_;
  const Sending& sending_;
  std::vector<std::string_view> words_;
  int64_t vertices_ = 0;
  int64_t edges_ = 0;
  size_t leading_ = 0;  // The numbers of a line that are about its vertex.
  bool weighted_ = false;
  int64_t listed_ = 0;
  int64_t sent_ = 0;
  uint64_t unmatched_ = 0;  // Each edge's hash is added at one end and taken off at the other.
};

}  // namespace

absl::StatusOr<ForeignGraph> OpenMetis(const GraphSource& source, Manifest& /*manifest*/) {
  return ForeignGraph{{source.path}, [path = source.path](const Sending& sending) -> absl::Status {
                        CLEAVE_ASSIGN_OR_RETURN(LineReader lines, LineReader::Open(Input(path)));
                        return MetisReader(std::move(lines), sending).Send();
                      }};
}

}  // namespace cleave
