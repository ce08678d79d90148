#pragma once

#include <arpa/inet.h>

#include <string>

namespace cleave {

// The HOST of HOST:PORT. An IPv6 address keeps its brackets.
inline std::string HostOf(const std::string& address) {
  return address.substr(0, address.rfind(':'));
}

// Whether only this machine can reach the host. No name but "localhost" is resolved.
inline bool IsLoopback(const std::string& host) {
  in_addr address = {};
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &address) == 1 &&
          ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
}

// Whether listening there takes every interface.
inline bool IsWildcard(const std::string& host) { return host == "0.0.0.0" || host == "[::]"; }

}  // namespace cleave
