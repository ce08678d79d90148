#include "graph_store/names.h"

#include <utf8_validity.h>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "common/status.h"

namespace cleave::store {
namespace {

constexpr size_t kMaxNameBytes = 200;

bool HasControlCharacter(std::string_view text) {
  unsigned char previous = 0;
  for (const unsigned char byte : text) {
    const bool c1_control = previous == 0xc2 && byte < 0xa0;
    if (absl::ascii_iscntrl(byte) || c1_control) return true;
    previous = byte;
  }
  return false;
}

}  // namespace

std::string Quoted(std::string_view text) {
  const size_t shown = utf8_range::SpanStructurallyValid(text.substr(0, kMaxNameBytes));
  return absl::StrCat("'", absl::Utf8SafeCHexEscape(text.substr(0, shown)),
                      shown < text.size() ? "...'" : "'");
}

std::string ListQuoted(std::span<const std::string> texts) {
  std::string list;
  for (const std::string& text : texts) list += (list.empty() ? "" : ", ") + Quoted(text);
  return list;
}

absl::Status CheckName(std::string_view what, std::string_view name) {
  if (name.empty() || name.size() > kMaxNameBytes || !utf8_range::IsStructurallyValid(name) ||
      HasControlCharacter(name)) {
    return BadInput(what, " ", Quoted(name), " must be 1 to ", kMaxNameBytes,
                    " bytes of UTF-8 without control characters");
  }
  return absl::OkStatus();
}

}  // namespace cleave::store
