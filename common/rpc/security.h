#pragma once

// TLS and the bearer token. A process has one setting, for what it serves and what it dials.

#include <array>
#include <memory>
#include <string>

#include "absl/status/status.h"

namespace grpc {
class ChannelArguments;
class ChannelCredentials;
class ServerCredentials;
}  // namespace grpc

namespace cleave {

// An empty string stands for a flag that was not given.
struct SecurityFlags {
  std::string certificate_file;
  std::string key_file;
  std::string authority_file;
  std::string server_name;
  std::string token_file;
};

// One of those flags, with the environment variable that can stand in for it.
struct SecurityFlag {
  std::string SecurityFlags::* field;
  const char* name;
  const char* variable;
  const char* help;
  bool only_for_servers = false;
};

inline constexpr auto kSecurityFlags = std::to_array<SecurityFlag>({
    {&SecurityFlags::certificate_file, "--tls-cert", "CLEAVE_TLS_CERT",
     "The PEM certificate to serve with", true},
    {&SecurityFlags::key_file, "--tls-key", "CLEAVE_TLS_KEY", "Its PEM private key", true},
    {&SecurityFlags::authority_file, "--tls-ca", "CLEAVE_TLS_CA",
     "Dial with TLS, trusting the certificates in this PEM file"},
    {&SecurityFlags::server_name, "--tls-server-name", "CLEAVE_TLS_SERVER_NAME",
     "The name that certificates must have, if not the host that is dialled"},
    {&SecurityFlags::token_file, "--token-file", "CLEAVE_TOKEN_FILE",
     "A file with the cluster's bearer token; CLEAVE_TOKEN can hold the token itself"},
});

// Reads the files, and applies them to later channels and servers. Call it before there are any.
absl::Status UseSecurity(const SecurityFlags& flags, bool serves);

// Has the processes started from now on inherit `flags` in place of this one's variables.
void PassOnSecurity(const SecurityFlags& flags);

bool ServesWithTlsAndToken();
bool DialsWithTls();

// The credentials for a new channel and for a new listening port, which are insecure if UseSecurity
// was given no TLS. The first also adds to `arguments` what its credentials need.
std::shared_ptr<grpc::ChannelCredentials> DialCredentials(grpc::ChannelArguments& arguments);
std::shared_ptr<grpc::ServerCredentials> ServeCredentials();

}  // namespace cleave
