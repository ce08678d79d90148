#pragma once

#include <string>
#include <string_view>

namespace cleave {

// The digest in lower-case hexadecimal, by which a client and the coordinator name a model.
std::string Sha256(std::string_view bytes);

}  // namespace cleave
