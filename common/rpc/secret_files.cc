#include "common/rpc/secret_files.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "absl/log/log.h"
#include "absl/strings/strip.h"
#include "common/status.h"

namespace cleave {
namespace {

constexpr size_t kMaxFileBytes = size_t{1} << 20;
constexpr char kUtf8ByteOrderMark[] = "\xef\xbb\xbf";

absl::Status Load(SecretFile& file) {
  std::ifstream input(file.path, std::ios::binary);
  std::string text;
  for (std::array<char, 4096> block; input && text.size() <= kMaxFileBytes;) {
    text.append(block.data(), input.read(block.data(), block.size()).gcount());
  }
  if (text.size() > kMaxFileBytes)
    return BadInput(file.flag, " ", file.path, " is larger than 1 MiB");
  if (!input.eof())
    return BadInput("cannot read ", file.flag, " ", file.path, ": ", std::strerror(errno));
  file.text = absl::StripPrefix(text, kUtf8ByteOrderMark);
  return absl::OkStatus();
}

bool IsRegular(const SecretFile& file) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(file.path, ignored);
}

// Null if `text` holds no whole PEM block of that kind.
template <typename Object>
auto ParsePem(const std::string& text, Object* (*parse)(BIO*, Object**, pem_password_cb*, void*),
              void (*free)(Object*)) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  char no_passphrase[] = "";
  std::unique_ptr<Object, void (*)(Object*)> object(
      parse(input.get(), nullptr, nullptr, no_passphrase), free);
  // gRPC would take errors that are left on this thread for its own.
  ERR_clear_error();
  return object;
}

absl::Status NoCertificateIn(const SecretFile& file) {
  return BadInput(file.flag, " ", file.path, " holds no whole PEM certificate");
}

}  // namespace

absl::StatusOr<std::unique_ptr<SecretFiles>> SecretFiles::Open(Files files, Check check) {
  for (SecretFile& file : files) CLEAVE_RETURN_IF_ERROR(Load(file));
  CLEAVE_RETURN_IF_ERROR(check(files));
  return std::unique_ptr<SecretFiles>(new SecretFiles(std::move(files), std::move(check)));
}

SecretFiles::SecretFiles(Files files, Check check)
    : check_(std::move(check)),
      renewable_(std::ranges::all_of(files, IsRegular)),
      accepted_(std::move(files)) {}

SecretFiles::Files SecretFiles::Read() {
  const std::scoped_lock lock(mutex_);
  if (!renewable_) return accepted_;
  Files latest = accepted_;
  absl::Status problem;
  for (SecretFile& file : latest) problem.Update(Load(file));
  if (problem.ok() && latest != accepted_) problem = check_(latest);
  if (problem.ok()) accepted_ = std::move(latest);
  LOG_IF(WARNING, !problem.ok() && problem != problem_)
      << problem.message() << "; going on with what was read before";
  problem_ = problem;
  return accepted_;
}

bool SecretFiles::IsCurrent() {
  const std::scoped_lock lock(mutex_);
  return renewable_ && problem_.ok();
}

absl::Status CheckAuthority(const SecretFiles::Files& files) {
  return ParsePem(files[0].text, PEM_read_bio_X509, X509_free) ? absl::OkStatus()
                                                               : NoCertificateIn(files[0]);
}

absl::Status CheckIdentity(const SecretFiles::Files& files) {
  const auto certificate = ParsePem(files[0].text, PEM_read_bio_X509, X509_free);
  if (!certificate) return NoCertificateIn(files[0]);
  const auto key = ParsePem(files[1].text, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!key) {
    return BadInput(files[1].flag, " ", files[1].path,
                    " holds no whole PEM private key without a passphrase");
  }
  if (X509_check_private_key(certificate.get(), key.get()) == 1) return absl::OkStatus();
  ERR_clear_error();
  return BadInput(files[1].flag, " ", files[1].path, " does not fit ", files[0].flag, " ",
                  files[0].path);
}

}  // namespace cleave
