#pragma once

// The commands of `cleave`, apart from how their arguments are parsed.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/local/cluster.h"
#include "client/local/stop.h"
#include "common/rpc/security.h"

namespace cleave {

struct StudyArguments {
  std::vector<std::string> partitioners;
  std::vector<std::string> orders;
  std::vector<std::string> samplers;
  std::vector<int> workers;
  int steps = 10;
};

struct SweepArguments {
  std::vector<std::string> vary;
  std::vector<std::string> average;
  int seeds = 1;
  int workers = 0;  // Private ones; 0 means as many as suit the cores.
};

struct LinkArguments {
  std::string type;
  std::string from;
  std::string pairs;
  int32_t top = 0;  // 0 if it is not given.
  bool with_known = false;
  bool all = false;
};

struct PredictArguments {
  std::string changes;
  std::string type;
  std::vector<std::string> times;
};

// What the user typed. Each command reads only its own members. An empty string means not given.
struct Arguments {
  std::string server;
  std::string job_file;
  std::vector<std::string> overrides;
  std::string job_id;
  std::string out;
  std::string path;
  std::string name;
  std::string memory;
  std::string format;
  bool undirected = false;
  std::string listen;
  std::string data;
  std::string request_id;
  std::string method;
  std::string balance;
  std::string model;
  std::vector<std::string> ids;
  bool detach = false;
  bool again = false;
  int parts = 0;
  bool edges = false;
  StudyArguments study;
  SweepArguments sweep;
  PredictArguments predict;
  LinkArguments link;
  SecurityFlags security;
  bool insecure = false;
  bool is_private = false;
  bool gated = false;
  bool list_modules = false;
  WorkerOptions workers = {.count = 1};
};

// A command's standard output, in both of its forms.
struct Answer {
  std::string text;  // Whole lines, already printable.
  std::string json;  // One value, on one line.
};

// The answer of a command that failed before it had one.
Answer DescribeError(std::string_view message);

// What a command is called with. The references outlive the command.
struct Invocation {
  const Arguments& arguments;
  Stop& stop;  // Requested by Ctrl-C.
  // Called at most once, and always by a command that succeeds.
  std::function<void(const Answer&)> print;
};

absl::Status TrainCommand(const Invocation& call);
absl::Status SubmitCommand(const Invocation& call);
absl::Status SweepCommand(const Invocation& call);
absl::Status InferCommand(const Invocation& call);
absl::Status PredictCommand(const Invocation& call);
absl::Status ScoreCommand(const Invocation& call);
absl::Status RecommendCommand(const Invocation& call);
absl::Status WorkersCommand(const Invocation& call);
absl::Status JobsCommand(const Invocation& call);
absl::Status StatusCommand(const Invocation& call);
absl::Status WatchCommand(const Invocation& call);
absl::Status CancelCommand(const Invocation& call);
absl::Status ResumeCommand(const Invocation& call);
absl::Status DownloadCommand(const Invocation& call);
absl::Status InitCommand(const Invocation& call);
absl::Status ImportCommand(const Invocation& call);
absl::Status AppendCommand(const Invocation& call);
absl::Status DatasetsCommand(const Invocation& call);
absl::Status DeleteCommand(const Invocation& call);
absl::Status CompactCommand(const Invocation& call);
absl::Status BackupCommand(const Invocation& call);
absl::Status RestoreCommand(const Invocation& call);
absl::Status PartitionCommand(const Invocation& call);
absl::Status ReorderCommand(const Invocation& call);
absl::Status StudyCommand(const Invocation& call);
// Runs until it is stopped, and returns the cause; or if private, until its input ends.
absl::Status UpCommand(const Invocation& call);

}  // namespace cleave
