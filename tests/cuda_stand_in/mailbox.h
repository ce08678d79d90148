#pragma once

// The stand-in's network: each message is a file in the shared folder. So ranks may be threads or
// processes, and one that is killed simply falls silent.

#include <optional>
#include <string>
#include <string_view>

namespace cleave::stand_in {

void Post(const std::string& name, std::string_view bytes = {});
bool IsPosted(const std::string& name);
// Removes the message. Nothing if it has not been posted.
std::optional<std::string> Take(const std::string& name);

}  // namespace cleave::stand_in
