#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "cleave/v1/membership.pb.h"
#include "server/membership.h"

namespace cleave {

inline bool Never() { return false; }
inline bool Always() { return true; }

inline void ExpectError(const absl::Status& status, absl::StatusCode code,
                        const std::string& text) {
  EXPECT_EQ(status.code(), code) << status;
  EXPECT_THAT(status.message(), ::testing::HasSubstr(text));
}

// "worker-PAIR" and so on. The name is also the instance and the host.
inline v1::Daemon MakeDaemon(v1::Role role, const std::string& pair = "") {
  v1::Daemon daemon;
  daemon.set_role(role);
  daemon.set_pair(pair);
  daemon.set_name(pair.empty() ? RoleName(role) : RoleName(role) + "-" + pair);
  daemon.set_instance(daemon.name());
  daemon.set_address(daemon.name() + ":1");
  return daemon;
}

class TemporaryFolder {
 public:
  TemporaryFolder() { EXPECT_NE(mkdtemp(path_.data()), nullptr); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_ = ::testing::TempDir() + "cleave-server-XXXXXX";
};

}  // namespace cleave
