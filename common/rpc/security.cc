#include "common/rpc/security.h"

#include <grpcpp/security/auth_metadata_processor.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/support/channel_arguments.h>
#include <openssl/crypto.h>
#include <openssl/pem.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "common/rpc/status.h"

namespace cleave {
namespace {

constexpr char kTokenVariable[] = "CLEAVE_TOKEN";
constexpr size_t kMinTokenBytes = 16;
constexpr size_t kMaxTokenBytes = 1024;
constexpr size_t kMaxFileBytes = size_t{1} << 20;

struct Security {
  std::string certificate;
  std::string key;
  std::string authority;
  std::string server_name;
  std::string token;
};

Security& Current() {
  static Security security;
  return security;
}

absl::StatusOr<std::string> ReadSecret(std::string_view flag, const std::string& path) {
  if (path.empty()) return "";
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxFileBytes + 1, '\0');
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  if (text.size() > kMaxFileBytes) return BadInput(flag, " ", path, " is larger than 1 MiB");
  if (!file.eof()) return BadInput("cannot read ", flag, " ", path, ": ", std::strerror(errno));
  return std::string(absl::StripPrefix(text, "\xef\xbb\xbf"));
}

enum class Pem { kCertificate, kKey };

absl::StatusOr<std::string> ReadPem(std::string_view flag, const std::string& path, Pem kind) {
  CLEAVE_ASSIGN_OR_RETURN(std::string text, ReadSecret(flag, path));
  if (path.empty()) return text;
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  char no_passphrase[] = "";
  if (kind == Pem::kKey) {
    EVP_PKEY* key = PEM_read_bio_PrivateKey(input.get(), nullptr, nullptr, no_passphrase);
    if (key == nullptr) {
      return BadInput(flag, " ", path, " holds no whole PEM private key without a passphrase");
    }
    EVP_PKEY_free(key);
    return text;
  }
  X509* certificate = PEM_read_bio_X509(input.get(), nullptr, nullptr, no_passphrase);
  if (certificate == nullptr) return BadInput(flag, " ", path, " holds no whole PEM certificate");
  X509_free(certificate);
  return text;
}

absl::StatusOr<std::string> ReadToken(const std::string& path) {
  const char* variable = std::getenv(kTokenVariable);
  if (path.empty() && (variable == nullptr || *variable == '\0')) return "";
  CLEAVE_ASSIGN_OR_RETURN(std::string token,
                          path.empty() ? std::string(variable) : ReadSecret("--token-file", path));
  absl::StripAsciiWhitespace(&token);
  if (token.size() < kMinTokenBytes || token.size() > kMaxTokenBytes ||
      !std::ranges::all_of(token, absl::ascii_isgraph)) {
    return BadInput("the token in ", path.empty() ? kTokenVariable : path, " must be ",
                    kMinTokenBytes, " to ", kMaxTokenBytes, " ASCII characters without blanks");
  }
  return token;
}

class TokenCheck final : public grpc::AuthMetadataProcessor {
 public:
  explicit TokenCheck(const std::string& token) : expected_("Bearer " + token) {}

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& metadata, grpc::AuthContext*, OutputMetadata*,
                       OutputMetadata*) override {
    const auto given = metadata.find("authorization");
    if (given != metadata.end() && given->second.size() == expected_.size() &&
        CRYPTO_memcmp(given->second.data(), expected_.data(), expected_.size()) == 0) {
      return grpc::Status::OK;
    }
    return {grpc::StatusCode::UNAUTHENTICATED, "the token is wrong or missing"};
  }

 private:
  const std::string expected_;
};

}  // namespace

absl::Status UseSecurity(const SecurityFlags& flags, bool serves) {
  Security security;
  CLEAVE_ASSIGN_OR_RETURN(security.certificate,
                          ReadPem("--tls-cert", flags.certificate_file, Pem::kCertificate));
  CLEAVE_ASSIGN_OR_RETURN(security.key, ReadPem("--tls-key", flags.key_file, Pem::kKey));
  CLEAVE_ASSIGN_OR_RETURN(security.authority,
                          ReadPem("--tls-ca", flags.authority_file, Pem::kCertificate));
  CLEAVE_ASSIGN_OR_RETURN(security.token, ReadToken(flags.token_file));
  security.server_name = flags.server_name;
  const bool tls = !security.authority.empty();
  if (serves && (security.certificate.empty() == tls || security.key.empty() == tls)) {
    return BadInput("TLS needs all of --tls-cert, --tls-key and --tls-ca");
  }
  if (!tls && !security.token.empty()) {
    return BadInput("a token is never sent without TLS; add --tls-ca, or give no token");
  }
  Current() = std::move(security);
  return absl::OkStatus();
}

void PassOnSecurity(const SecurityFlags& flags) {
  for (const SecurityFlag& flag : kSecurityFlags) {
    setenv(flag.variable, (flags.*flag.field).c_str(), /*overwrite=*/1);
  }
  if (flags.authority_file.empty()) unsetenv(kTokenVariable);
}

bool ServesWithTlsAndToken() { return !Current().certificate.empty() && !Current().token.empty(); }

bool DialsWithTls() { return !Current().authority.empty(); }

std::shared_ptr<grpc::ChannelCredentials> DialCredentials(grpc::ChannelArguments& arguments) {
  const Security& security = Current();
  if (!DialsWithTls()) return grpc::InsecureChannelCredentials();
  if (!security.server_name.empty()) arguments.SetSslTargetNameOverride(security.server_name);
  auto tls = grpc::SslCredentials({security.authority, "", ""});
  if (security.token.empty()) return tls;
  return grpc::CompositeChannelCredentials(tls, grpc::AccessTokenCredentials(security.token));
}

std::shared_ptr<grpc::ServerCredentials> ServeCredentials() {
  const Security& security = Current();
  if (security.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({security.key, security.certificate});
  auto credentials = grpc::SslServerCredentials(options);
  if (!security.token.empty()) {
    credentials->SetAuthMetadataProcessor(std::make_shared<TokenCheck>(security.token));
  }
  return credentials;
}

}  // namespace cleave
