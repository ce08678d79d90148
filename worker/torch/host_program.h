#pragma once

#include <span>

namespace cleave {

// The folder worker/torch/host as a zip file, which Python can run. CMake writes the definition. As
// part of the worker, it needs no installing and always has the worker's version.
std::span<const unsigned char> HostProgram();

}  // namespace cleave
