#include "client/files/decoder.h"

#include <iconv.h>

#include <array>
#include <cerrno>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "client/files/text.h"
#include "common/status.h"

namespace cleave {

absl::StatusOr<Decoder> Decoder::Open(const std::string& encoding) {
  // Python's "latin-1", "utf_16_le" and "utf-8-sig" are iconv's "latin1", "utf-16le" and "utf-8".
  const std::string hyphened = absl::StrReplaceAll(absl::AsciiStrToLower(encoding),
                                                   {{"_", "-"}, {"-sig", ""}, {"_sig", ""}});
  std::string joined = hyphened;
  if (absl::StrContains(joined, '-')) joined.erase(joined.rfind('-'), 1);
  for (const std::string& name : {encoding, hyphened, joined}) {
    // iconv takes no name for the locale's encoding, and what follows a slash for options.
    if (name.empty() || absl::StrContains(name, '/')) break;
    iconv_t converter = iconv_open("UTF-8", name.c_str());
    if (reinterpret_cast<intptr_t>(converter) == -1) continue;
    Decoder decoder;
    decoder.converter_ = std::shared_ptr<void>(converter, iconv_close);
    return decoder;
  }
  return BadInput("'encoding' is ", Quoted(encoding),
                  "; it must be a name such as utf-8, latin-1, cp1252, utf-16 or shift_jis");
}

void Decoder::Decode(std::string_view block, std::string& text) {
  pending_.append(block);
  char* in = pending_.data();
  size_t in_bytes = pending_.size();
  std::array<char, 1 << 14> buffer;
  // Without input, iconv gives up a character that it kept in case an accent followed.
  for (bool flushed = !block.empty(); in_bytes > 0 || !flushed;) {
    flushed = flushed || in_bytes == 0;
    char* out = buffer.data();
    size_t free_bytes = buffer.size();
    const bool stopped = iconv(converter_.get(), in_bytes > 0 ? &in : nullptr, &in_bytes, &out,
                               &free_bytes) == static_cast<size_t>(-1);
    const int cause = stopped ? errno : 0;
    text.append(buffer.data(), out);
    if (cause == 0 || cause == E2BIG) continue;
    if (cause == EINVAL && !block.empty()) break;
    text += "\xff\n";
    in_bytes = 0;
  }
  pending_.erase(0, pending_.size() - in_bytes);
}

}  // namespace cleave
