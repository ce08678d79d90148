#include "common/job/model_files/safetensors.h"

#include <array>
#include <cstring>
#include <nlohmann/json.hpp>

#include "common/rpc/bytes.h"
#include "common/status.h"
#include "google/protobuf/json/json.h"

namespace cleave {
namespace {

using Json = nlohmann::ordered_json;

constexpr char kMetadataKey[] = "__metadata__";
constexpr char kEncodersKey[] = "cleave.encoders";

absl::StatusOr<NamedTensor> DecodeTensor(const std::string& name, const Json& entry,
                                         std::string_view data) {
  if (entry.at("dtype") != "F32")
    return BadInput("the model's ", name, " is not float32; save model.float()");
  NamedTensor tensor{name, entry.at("shape").get<std::vector<int64_t>>(), {}};
  const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
  double bytes = sizeof(float);
  for (const int64_t size : tensor.shape) {
    // The other sizes of an empty tensor would not be bounded by the file's.
    if (size < 0 || (size == 0 && tensor.shape.size() > 1))
      return BadInput("the model's ", name, " has a dimension of ", size);
    bytes *= size;
  }
  if (begin > end || end > data.size() || bytes != end - begin) {
    return BadInput("the model's ", name, " is cut short or damaged");
  }
  CLEAVE_RETURN_IF_ERROR(AppendBytes(data.substr(begin, end - begin), tensor.values));
  return tensor;
}

}  // namespace

absl::StatusOr<std::optional<v1::Encoders>> DecodeEncoders(std::string_view file) {
  uint64_t header_size = 0;
  std::memcpy(&header_size, file.data(), sizeof(header_size));
  const Json header = Json::parse(file.substr(sizeof(header_size), header_size));
  const Json metadata = header.value(kMetadataKey, Json());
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
  for (const NamedTensor& tensor : tensors) {
    const size_t begin = data.size();
    data += AsBytes(tensor.values);
    if (!tensor.note.empty()) header[kMetadataKey][tensor.name] = tensor.note;
    header[tensor.name] = {
        {"dtype", "F32"}, {"shape", tensor.shape}, {"data_offsets", {begin, data.size()}}};
  }
  std::string text = header.dump();
  // So that readers can map the tensors in place.
  constexpr size_t kAlignment = 8;
  text.resize((text.size() + kAlignment - 1) / kAlignment * kAlignment, ' ');
  return absl::StrCat(AsBytes(std::array<uint64_t, 1>{text.size()}), text, data);
}

absl::StatusOr<std::vector<NamedTensor>> DecodeSafetensors(std::string_view file,
                                                           size_t most_bytes) {
  absl::Status unreadable = BadInput(
      "the model is not a safetensors file; PyTorch's own files are never opened, so save it with "
      "safetensors.torch.save_file(model.state_dict(), PATH)");
  if (file.size() > most_bytes) return BadInput("the model is over ", most_bytes >> 20, " MiB");
  uint64_t header_size = 0;
  if (file.size() < sizeof(header_size)) return unreadable;
  std::memcpy(&header_size, file.data(), sizeof(header_size));
  file.remove_prefix(sizeof(header_size));
  if (header_size > file.size()) return unreadable;
  try {
    const Json header = Json::parse(file.substr(0, header_size));
    std::vector<NamedTensor> tensors;
    size_t bytes = 0;
    for (const auto& [name, entry] : header.items()) {
      if (name == kMetadataKey) continue;
      CLEAVE_ASSIGN_OR_RETURN(tensors.emplace_back(),
                              DecodeTensor(name, entry, file.substr(header_size)));
      if (header.contains(kMetadataKey) && header[kMetadataKey].is_object()) {
        tensors.back().note = header[kMetadataKey].value(name, "");
      }
      // Tensors that overlap could take any amount of memory.
      bytes += AsBytes(tensors.back().values).size();
      if (bytes > file.size()) return unreadable;
    }
    if (tensors.empty()) return BadInput("the model has no weights");
    return tensors;
  } catch (const Json::exception&) {
    return unreadable;
  }
}

}  // namespace cleave
