#include "common/rpc/security.h"

#include <grpc/credentials.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <grpcpp/support/channel_arguments.h>
#include <grpcpp/support/slice.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <cstdlib>
#include <span>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/rpc/secret_files.h"
#include "common/status.h"

namespace cleave {
namespace {

namespace rpc = grpc::experimental;

constexpr char kTokenVariable[] = "CLEAVE_TOKEN";
constexpr size_t kMinTokenBytes = 16;
constexpr size_t kMaxTokenBytes = 1024;
constexpr unsigned kAuthorityRefreshSeconds = 1;

// Returns the text that holds the tokens at this moment.
using TokenSource = std::function<std::string()>;

// The certificates that channels trust. Thread-safe.
class Authority {
 public:
  explicit Authority(std::unique_ptr<SecretFiles> file) : file_(std::move(file)) {}

  // gRPC's file watcher keeps them current for when their channel connects again.
  std::shared_ptr<grpc::ChannelCredentials> Credentials() {
    const std::scoped_lock lock(mutex_);
    const SecretFile latest = file_->Read()[0];
    // The watcher would pass on whatever the file holds, sound or not.
    if (!file_->IsCurrent()) return grpc::SslCredentials({latest.text, "", ""});
    // A watcher that started before a change may be a second behind, which would fail a new
    // channel's first call.
    if (std::exchange(watched_, latest.text) != latest.text) {
      watcher_ = std::make_shared<rpc::FileWatcherCertificateProvider>(latest.path,
                                                                       kAuthorityRefreshSeconds);
    }
    rpc::TlsChannelCredentialsOptions options;
    options.set_certificate_provider(watcher_);
    options.watch_root_certs();
    return rpc::TlsCredentials(options);
  }

 private:
  const std::unique_ptr<SecretFiles> file_;
  std::mutex mutex_;
  std::string watched_;  // What the file held when the watcher started.
  std::shared_ptr<rpc::FileWatcherCertificateProvider> watcher_;
};

// The process's setting. A member is null or empty if its flags were not given.
struct Security {
  std::shared_ptr<SecretFiles> identity;
  std::unique_ptr<Authority> authority;
  std::string server_name;
  TokenSource tokens;
};

Security& Current() {
  static absl::NoDestructor<Security> security;
  return *security;
}

// A file has one token on each line. The first is sent and all are accepted, so that machines need
// not all change their token at the same moment.
std::vector<std::string> TokensIn(const std::string& text) {
  std::vector<std::string> tokens = absl::StrSplit(text, '\n', absl::SkipWhitespace());
  for (std::string& token : tokens) absl::StripAsciiWhitespace(&token);
  return tokens;
}

absl::Status CheckTokens(const std::string& text, std::string_view source) {
  const auto is_valid = [](const std::string& token) {
    return token.size() >= kMinTokenBytes && token.size() <= kMaxTokenBytes &&
           std::ranges::all_of(token, absl::ascii_isgraph);
  };
  const std::vector<std::string> tokens = TokensIn(text);
  if (!tokens.empty() && std::ranges::all_of(tokens, is_valid)) return absl::OkStatus();
  return BadInput("the token in ", source, " must be ", kMinTokenBytes, " to ", kMaxTokenBytes,
                  " ASCII characters without blanks");
}

absl::StatusOr<TokenSource> OpenTokens(const std::string& path) {
  if (path.empty()) {
    const char* variable = std::getenv(kTokenVariable);
    if (variable == nullptr || *variable == '\0') return TokenSource();
    CLEAVE_RETURN_IF_ERROR(CheckTokens(variable, kTokenVariable));
    return TokenSource([text = std::string(variable)] { return text; });
  }
  const auto check = [](const SecretFiles::Files& files) {
    return CheckTokens(files[0].text, files[0].path);
  };
  CLEAVE_ASSIGN_OR_RETURN(const std::shared_ptr<SecretFiles> file,
                          SecretFiles::Open({{"--token-file", path}}, check));
  return TokenSource([file] { return file->Read()[0].text; });
}

// Both ends read the file at every call, so those that share one never disagree for long.
class TokenSender final : public grpc::MetadataCredentialsPlugin {
 public:
  explicit TokenSender(TokenSource tokens) : tokens_(std::move(tokens)) {}

  bool IsBlocking() const override { return false; }

  grpc::Status GetMetadata(grpc::string_ref, grpc::string_ref, const grpc::AuthContext&,
                           std::multimap<std::string, std::string>* metadata) override {
    metadata->emplace("authorization", "Bearer " + TokensIn(tokens_()).front());
    return grpc::Status::OK;
  }

 private:
  const TokenSource tokens_;
};

bool HasToken(std::span<const grpc_metadata> headers, const std::vector<std::string>& tokens) {
  const auto header = std::ranges::find_if(headers, [](const grpc_metadata& own) {
    return grpc::StringRefFromSlice(&own.key) == "authorization";
  });
  if (header == headers.end()) return false;
  const grpc::string_ref given = grpc::StringRefFromSlice(&header->value);
  return std::ranges::any_of(tokens, [&](const std::string& token) {
    const std::string expected = "Bearer " + token;
    return given.size() == expected.size() &&
           CRYPTO_memcmp(given.data(), expected.data(), expected.size()) == 0;
  });
}

// Runs before every call. It is in gRPC's C form, since only gRPC's own classes of credentials take
// the C++ one, and those cannot renew a certificate safely.
grpc_auth_metadata_processor TokenCheck(TokenSource tokens) {
  const auto process = [](void* source, grpc_auth_context*, const grpc_metadata* headers,
                          size_t count, grpc_process_auth_metadata_done_cb answer, void* call) {
    const bool known = HasToken({headers, count}, TokensIn((*static_cast<TokenSource*>(source))()));
    answer(call, nullptr, 0, nullptr, 0, known ? GRPC_STATUS_OK : GRPC_STATUS_UNAUTHENTICATED,
           known ? nullptr : "the token is wrong or missing");
  };
  const auto destroy = [](void* source) { delete static_cast<TokenSource*>(source); };
  return {process, destroy, new TokenSource(std::move(tokens))};
}

// What gRPC asks for a certificate before each handshake, one at a time. Its own file watcher would
// serve nothing while a new certificate lies beside the old key.
struct IdentityFetcher {
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* self, grpc_ssl_server_certificate_config** config) {
    auto& [identity, served] = *static_cast<IdentityFetcher*>(self);
    SecretFiles::Files latest = identity->Read();
    if (latest == served) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    served = std::move(latest);
    const grpc_ssl_pem_key_cert_pair pair{served[1].text.c_str(), served[0].text.c_str()};
    *config = grpc_ssl_server_certificate_config_create(nullptr, &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  std::shared_ptr<SecretFiles> identity;
  SecretFiles::Files served = {};
};

// For one listening port.
class RenewingCredentials final : public grpc::ServerCredentials {
 public:
  // The fetcher is never freed, since gRPC does not say when it is done with it.
  RenewingCredentials(std::shared_ptr<SecretFiles> identity, const TokenSource& tokens)
      : ServerCredentials(grpc_ssl_server_credentials_create_with_options(
            grpc_ssl_server_credentials_create_options_using_config_fetcher(
                GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE, IdentityFetcher::Fetch,
                new IdentityFetcher{std::move(identity)}))) {
    if (tokens) grpc_server_credentials_set_auth_metadata_processor(c_creds(), TokenCheck(tokens));
  }
};

}  // namespace

absl::Status UseSecurity(const SecurityFlags& flags, bool serves) {
  const bool tls = !flags.authority_file.empty();
  if (serves && (flags.certificate_file.empty() == tls || flags.key_file.empty() == tls)) {
    return BadInput("TLS needs all of --tls-cert, --tls-key and --tls-ca");
  }
  Security security;
  if (serves && tls) {
    CLEAVE_ASSIGN_OR_RETURN(
        security.identity,
        SecretFiles::Open({{"--tls-cert", flags.certificate_file}, {"--tls-key", flags.key_file}},
                          CheckIdentity));
  }
  if (tls) {
    CLEAVE_ASSIGN_OR_RETURN(
        auto file, SecretFiles::Open({{"--tls-ca", flags.authority_file}}, CheckAuthority));
    security.authority = std::make_unique<Authority>(std::move(file));
  }
  CLEAVE_ASSIGN_OR_RETURN(security.tokens, OpenTokens(flags.token_file));
  if (!tls && security.tokens) {
    return BadInput("a token is never sent without TLS; add --tls-ca, or give no token");
  }
  security.server_name = flags.server_name;
  Current() = std::move(security);
  return absl::OkStatus();
}

void PassOnSecurity(const SecurityFlags& flags) {
  for (const SecurityFlag& flag : kSecurityFlags) {
    setenv(flag.variable, (flags.*flag.field).c_str(), /*overwrite=*/1);
  }
  if (flags.authority_file.empty()) unsetenv(kTokenVariable);
}

bool ServesWithTlsAndToken() { return Current().identity && Current().tokens; }

bool DialsWithTls() { return Current().authority != nullptr; }

std::shared_ptr<grpc::ChannelCredentials> DialCredentials(grpc::ChannelArguments& arguments) {
  const Security& security = Current();
  if (!DialsWithTls()) return grpc::InsecureChannelCredentials();
  if (!security.server_name.empty()) arguments.SetSslTargetNameOverride(security.server_name);
  auto encrypted = security.authority->Credentials();
  if (!security.tokens) return encrypted;
  return grpc::CompositeChannelCredentials(
      encrypted,
      grpc::MetadataCredentialsFromPlugin(std::make_unique<TokenSender>(security.tokens)));
}

std::shared_ptr<grpc::ServerCredentials> ServeCredentials() {
  const Security& security = Current();
  if (!security.identity) return grpc::InsecureServerCredentials();
  return std::make_shared<RenewingCredentials>(security.identity, security.tokens);
}

}  // namespace cleave
