#pragma once

// Decides whether the client reaches its server through an HTTP proxy.

#include <string>

namespace cleave {

// The URL in https_proxy or HTTPS_PROXY. Empty, for a direct connection, if neither is set, or if
// the server at `address` is on this machine or is listed in no_proxy or NO_PROXY.
std::string ProxyFor(const std::string& address);

// Makes ProxyFor return nothing from now on. It is for a process that runs a cluster of its own,
// whatever address that listens on.
void NeverUseProxy();

}  // namespace cleave
