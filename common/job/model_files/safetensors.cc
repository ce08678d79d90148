#include "common/job/model_files/safetensors.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>

#include "common/model/embedding_options.h"
#include "common/rpc/whole_records.h"
#include "google/protobuf/json/json.h"

namespace cleave {
namespace {

using Json = nlohmann::ordered_json;

constexpr char kMetadataKey[] = "__metadata__";
constexpr char kEncodersKey[] = "cleave.encoders";
constexpr uint64_t kMostHeaderBytes = 100'000'000;  // The format's own limit.

absl::Status NotSafetensors() {
  return BadInput(
      "the model is not a safetensors file; PyTorch's own files are never opened, so save it with "
      "safetensors.torch.save_file(model.state_dict(), PATH)");
}

// Where in the file the values of the tensor with this index lie.
struct Extent {
  int64_t begin;
  int64_t end;
  size_t tensor;
};

// Checks a header's entry against the `data_bytes` that follow the header, and returns its range
// within those.
absl::StatusOr<std::array<int64_t, 2>> RangeOf(const NamedTensor& tensor, const Json& entry,
                                               uint64_t data_bytes) {
  if (entry.at("dtype") != "F32")
    return BadInput("the model's ", tensor.name, " is not float32; save model.float()");
  const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
  double bytes = sizeof(float);
  for (const int64_t size : tensor.shape) {
    // The other sizes of an empty tensor would not be bounded by the file's.
    if (size < 0 || (size == 0 && tensor.shape.size() > 1))
      return BadInput("the model's ", tensor.name, " has a dimension of ", size);
    bytes *= size;
  }
  if (begin > end || end > data_bytes || bytes != end - begin) {
    return BadInput("the model's ", tensor.name, " is cut short or damaged");
  }
  return std::array{static_cast<int64_t>(begin), static_cast<int64_t>(end)};
}

// A read may be a remote call, so neighbouring tensors share one.
absl::Status ReadValues(const ModelFile& file, std::vector<Extent> extents,
                        std::vector<NamedTensor>& tensors) {
  std::ranges::sort(extents, {}, &Extent::begin);
  for (size_t first = 0, end = 1; first < extents.size(); first = end++) {
    while (end < extents.size() && extents[end].begin == extents[end - 1].end) ++end;
    const int64_t start = extents[first].begin;
    CLEAVE_ASSIGN_OR_RETURN(const std::string run, file.Read(start, extents[end - 1].end - start));
    for (const Extent& own : std::span(extents).subspan(first, end - first)) {
      CLEAVE_RETURN_IF_ERROR(
          AppendBytes(std::string_view(run).substr(own.begin - start, own.end - own.begin),
                      tensors[own.tensor].values));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<v1::Encoders>> EncodersIn(const Json& metadata) {
  if (!metadata.contains(kEncodersKey)) return std::nullopt;
  v1::Encoders encoders;
  if (metadata[kEncodersKey].is_string() &&
      google::protobuf::json::JsonStringToMessage(metadata[kEncodersKey].get<std::string>(),
                                                  &encoders)
          .ok()) {
    return encoders;
  }
  return BadInput("the model's encoders are damaged, or from a later version of Cleave");
}

// `start` is where the values begin. Throws Json::exception if the header has another form.
absl::StatusOr<DecodedModel> DecodeByHeader(const ModelFile& file, const Json& header,
                                            int64_t start, int64_t most_bytes) {
  const Json metadata = header.value(kMetadataKey, Json());
  DecodedModel model;
  std::vector<Extent> extents;
  int64_t all_bytes = 0;
  int64_t held_bytes = 0;
  for (const auto& [name, entry] : header.items()) {
    if (name == kMetadataKey) continue;
    NamedTensor tensor{name, entry.at("shape").get<std::vector<int64_t>>(), {}};
    if (metadata.is_object()) tensor.note = metadata.value(name, "");
    CLEAVE_ASSIGN_OR_RETURN(const auto range, RangeOf(tensor, entry, file.size() - start));
    // Tensors that overlap could take any amount of memory.
    all_bytes += range[1] - range[0];
    if (all_bytes > file.size()) return NotSafetensors();
    if (name.starts_with(EmbeddingOptions::kPrefix)) {
      model.table_offsets[name] = start + range[0];
    } else {
      extents.push_back({start + range[0], start + range[1], model.tensors.size()});
      held_bytes += range[1] - range[0];
    }
    model.tensors.push_back(std::move(tensor));
  }
  if (model.tensors.empty()) return BadInput("the model has no weights");
  if (held_bytes > most_bytes) {
    return BadInput("the model is over ", most_bytes >> 20, " MiB without any learned embeddings");
  }
  CLEAVE_RETURN_IF_ERROR(ReadValues(file, std::move(extents), model.tensors));
  model.encoders = EncodersIn(metadata);
  return model;
}

}  // namespace

std::string EncodeSafetensors(const std::vector<NamedTensor>& tensors,
                              const v1::Encoders* encoders) {
  Json header = {{kMetadataKey, {{"format", "pt"}}}};
  if (std::string json; encoders != nullptr) {
    const absl::Status printed = google::protobuf::json::MessageToJsonString(
        *encoders, &json, {.preserve_proto_field_names = true});
    if (!printed.ok()) throw std::runtime_error(std::string(printed.message()));
    header[kMetadataKey][kEncodersKey] = json;
  }
  std::string data;
  for (int64_t end = 0; const NamedTensor& tensor : tensors) {
    const int64_t begin = end;
    end += std::accumulate(tensor.shape.begin(), tensor.shape.end(), int64_t{sizeof(float)},
                           std::multiplies());
    data += AsBytes(tensor.values);
    if (!tensor.note.empty()) header[kMetadataKey][tensor.name] = tensor.note;
    header[tensor.name] = {
        {"dtype", "F32"}, {"shape", tensor.shape}, {"data_offsets", {begin, end}}};
  }
  std::string text = header.dump();
  // So that readers can map the tensors in place.
  constexpr size_t kAlignment = 8;
  text.resize((text.size() + kAlignment - 1) / kAlignment * kAlignment, ' ');
  return absl::StrCat(AsBytes(std::array<uint64_t, 1>{text.size()}), text, data);
}

absl::StatusOr<DecodedModel> DecodeSafetensors(const ModelFile& file, int64_t most_bytes) {
  constexpr int64_t kLengthBytes = sizeof(uint64_t);
  if (file.size() < kLengthBytes) return NotSafetensors();
  CLEAVE_ASSIGN_OR_RETURN(const std::string length, file.Read(0, kLengthBytes));
  uint64_t stated = 0;
  std::memcpy(&stated, length.data(), sizeof(stated));
  if (stated > std::min<uint64_t>(file.size() - kLengthBytes, kMostHeaderBytes)) {
    return NotSafetensors();
  }
  const auto header_bytes = static_cast<int64_t>(stated);
  CLEAVE_ASSIGN_OR_RETURN(const std::string header, file.Read(kLengthBytes, header_bytes));
  try {
    return DecodeByHeader(file, Json::parse(header), kLengthBytes + header_bytes, most_bytes);
  } catch (const Json::exception&) {
    return NotSafetensors();
  }
}

absl::Status ReadTable(const ModelFile& file, const DecodedModel& model, const NamedTensor& table,
                       int64_t rows,
                       const std::function<absl::Status(int64_t, std::span<const float>)>& take) {
  const int64_t width = table.shape.at(1);
  WholeRecords whole(width);
  int64_t done = 0;
  return file.Stream(model.table_offsets.at(table.name), rows * width * int64_t{sizeof(float)},
                     [&](std::string_view piece) {
                       const std::span values = whole.Add(piece);
                       return take(std::exchange(done, done + std::ssize(values) / width), values);
                     });
}

}  // namespace cleave
