// Matrix Market's coordinate format. The entry (i, j) is an edge from i to j, both from 1.

#include <limits>

#include "absl/strings/ascii.h"
#include "client/files/formats/chunk_senders.h"
#include "client/files/formats/readers.h"
#include "client/files/formats/words.h"
#include "common/graph/limits.h"

namespace cleave {
namespace {

class MatrixMarketReader {
 public:
  MatrixMarketReader(LineReader lines, const Sending& sending)
      : lines_(std::move(lines)), sending_(sending) {
    lines_.AllowAnyBytesAfter('%');
  }

  absl::Status Send() {
    CLEAVE_RETURN_IF_ERROR(ReadBanner());
    CLEAVE_RETURN_IF_ERROR(ReadSizes());
    v1::EdgeChunk common;
    common.mutable_origin()->set_file(lines_.name());
    common.set_undirected(sending_.undirected || symmetry_ == "symmetric");
    if (rows_ != columns_) {
      common.set_type("entry");
      common.set_from("row");
      common.set_to("column");
      CLEAVE_RETURN_IF_ERROR(SendBareVertices(lines_.name(), common.to(), columns_, sending_));
    }
    CLEAVE_RETURN_IF_ERROR(SendBareVertices(lines_.name(), common.from(), rows_, sending_));
    EdgeSender stored(common, sending_.sink);
    EdgeSender negated(common, sending_.sink);
    for (int64_t read = 0;; ++read) {
      CLEAVE_ASSIGN_OR_RETURN(const bool more, NextWords(lines_, /*skips_empty=*/true, words_));
      if (!more && read == entries_) break;
      if (!more) {
        return BadInput(lines_.name(), ": is cut short: it has ", read, " of its ", entries_,
                        " entries");
      }
      if (read == entries_) return lines_.BadLine("is past the header's ", entries_, " entries");
      CLEAVE_RETURN_IF_ERROR(ReadEntry(stored, negated));
    }
    if (symmetry_ == "skew-symmetric") CLEAVE_RETURN_IF_ERROR(negated.Finish());
    return stored.Finish();
  }

 private:
  absl::Status ReadBanner() {
    do {
      CLEAVE_ASSIGN_OR_RETURN(const bool more, lines_.Next());
      if (!more) return BadInput(lines_.name(), ": is empty");
      SplitWords(lines_, words_);
    } while (words_.empty());
    std::vector<std::string> banner;
    banner.reserve(words_.size());
    for (const std::string_view word : words_) banner.push_back(absl::AsciiStrToLower(word));
    if (banner.size() != 5 || !banner[0].ends_with("%matrixmarket") || banner[1] != "matrix") {
      return lines_.BadLine(
          "is not a banner such as '%%MatrixMarket matrix coordinate real general'");
    }
    if (banner[2] != "coordinate") {
      return lines_.BadLine(
          "the layout is ", Quoted(banner[2]),
          "; a graph needs 'coordinate', as scipy.io.mmwrite gives a sparse matrix");
    }
    const std::string& field = banner[3];
    weighted_ = field == "real" || field == "double" || field.ends_with("integer");
    if (!weighted_ && field != "pattern") {
      return lines_.BadLine("the values are ", Quoted(field),
                            "; weights must be real or integer, or absent");
    }
    symmetry_ = banner[4];
    if (symmetry_ == "general" || symmetry_ == "symmetric" ||
        (symmetry_ == "skew-symmetric" && weighted_)) {
      return absl::OkStatus();
    }
    return lines_.BadLine("the symmetry is ", Quoted(symmetry_),
                          "; it must be general, symmetric or, with values, skew-symmetric");
  }

  absl::Status ReadSizes() {
    CLEAVE_ASSIGN_OR_RETURN(const bool any, NextWords(lines_, /*skips_empty=*/true, words_));
    if (!any || words_.size() != 3) return lines_.BadLine("ROWS COLUMNS ENTRIES must come here");
    CLEAVE_ASSIGN_OR_RETURN(rows_,
                            IntegerIn(lines_, words_[0], "the count of rows", 0, kMaxVertices));
    CLEAVE_ASSIGN_OR_RETURN(columns_,
                            IntegerIn(lines_, words_[1], "the count of columns", 0, kMaxVertices));
    CLEAVE_ASSIGN_OR_RETURN(entries_, IntegerIn(lines_, words_[2], "the count of entries", 0,
                                                std::numeric_limits<int64_t>::max()));
    if (rows_ == columns_ || symmetry_ == "general") return absl::OkStatus();
    return lines_.BadLine("a ", symmetry_, " matrix must be square");
  }

  absl::Status ReadEntry(EdgeSender& stored, EdgeSender& negated) {
    if (words_.size() != (weighted_ ? 3 : 2)) {
      return lines_.BadLine("has ", words_.size(), " fields; by the banner, an entry is ROW COLUMN",
                            weighted_ ? " VALUE" : "");
    }
    CLEAVE_ASSIGN_OR_RETURN(const int64_t row, IntegerIn(lines_, words_[0], "the row", 1, rows_));
    CLEAVE_ASSIGN_OR_RETURN(const int64_t column,
                            IntegerIn(lines_, words_[1], "the column", 1, columns_));
    if (!weighted_) return stored.Add(lines_.number(), row, column);
    CLEAVE_ASSIGN_OR_RETURN(const float weight, WeightIn(lines_, words_[2]));
    if (symmetry_ == "skew-symmetric" && row != column) {
      CLEAVE_RETURN_IF_ERROR(negated.Add(lines_.number(), column, row, -weight));
    }
    return stored.Add(lines_.number(), row, column, weight);
  }

  LineReader lines_;
  const Sending& sending_;
  std::vector<std::string_view> words_;
  bool weighted_ = false;
  std::string symmetry_;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t entries_ = 0;
};

}  // namespace

absl::StatusOr<ForeignGraph> OpenMatrixMarket(const GraphSource& source, Manifest& /*manifest*/) {
  return ForeignGraph{{source.path}, [path = source.path](const Sending& sending) -> absl::Status {
                        CLEAVE_ASSIGN_OR_RETURN(LineReader lines, LineReader::Open(Input(path)));
                        return MatrixMarketReader(std::move(lines), sending).Send();
                      }};
}

}  // namespace cleave
