// The commands `partition` and `reorder`.

#include <nlohmann/json.hpp>
#include <optional>

#include "absl/strings/str_format.h"
#include "client/cli/job_calls.h"
#include "client/cli/saved_model.h"
#include "client/cli/terminal.h"
#include "client/files/job_file.h"
#include "client/files/layout_file.h"
#include "common/job/byte_size.h"
#include "common/job/job_config.h"
#include "common/job/layout_names.h"
#include "common/job/validation/checks.h"
#include "common/job/validation/complete_config.h"
#include "common/status.h"

namespace cleave {
namespace {

using Json = nlohmann::ordered_json;

// Each figure goes into both forms of the answer.
class Figures {
 public:
  void Add(const char* key, const Json& value, const char* label, std::string shown) {
    json_[key] = value;
    rows_.push_back({label, std::move(shown)});
  }
  void AddRatio(const char* key, double value, const char* label) {
    Add(key, value, label, absl::StrFormat("%.3f", value));
  }
  void AddSeconds(const char* key, double value, const char* label) {
    Add(key, value, label, absl::StrFormat("%.2f s", value));
  }
  Answer ToAnswer() const { return {Aligned(rows_), json_.dump()}; }

 private:
  Json json_;
  std::vector<std::vector<std::string>> rows_;
};

void AddPartition(const v1::LayoutReport& report, int parts, Figures& figures) {
  figures.Add("method", report.partitioner(), "partitioner", report.partitioner());
  figures.Add("parts", parts, "parts", absl::StrCat(parts));
  figures.Add("edge_cut", report.edge_cut(), "edge cut",
              absl::StrFormat("%.2f%%", 100 * report.edge_cut()));
  figures.AddRatio("vertex_balance", report.vertex_balance(), "vertex balance");
  figures.AddRatio("edge_balance", report.edge_balance(), "edge balance");
  figures.AddRatio("train_balance", report.train_balance(), "training balance");
  figures.AddRatio("replication_factor", report.replication_factor(), "replication factor");
}

void AddOrder(const v1::LayoutReport& report, Figures& figures) {
  const v1::Gaps& gaps = report.gaps();
  figures.Add("method", report.order(), "order", report.order());
  figures.AddRatio("average_gap", gaps.average(), "average gap");
  figures.AddRatio("mean_log2_gap", gaps.mean_log2(), "mean log2 gap");
  figures.Add("bandwidth", gaps.bandwidth(), "bandwidth", absl::StrCat(gaps.bandwidth()));
  figures.AddRatio("average_bandwidth", gaps.average_bandwidth(), "average bandwidth");
}

absl::StatusOr<std::optional<SavedModel>> ReadModelFor(const v1::JobConfig& config,
                                                       const std::string& folder) {
  if (NeedsEmbeddings(config) == folder.empty()) {
    return BadInput(folder.empty() ? "embedpart needs --model, the folder of a job's results"
                                   : "only embedpart takes --model");
  }
  if (folder.empty()) return std::nullopt;
  return SavedModel::Read(folder);
}

// A command's flags, and the files that they name.
struct LayoutTask {
  v1::MakeLayoutRequest request;
  DatasetSource dataset;
  std::optional<SavedModel> model;
  std::unique_ptr<LayoutFile> file;
  bool is_order = false;
};

absl::StatusOr<LayoutTask> Prepare(const Arguments& arguments, v1::JobConfig config,
                                   v1::LayoutExport rows) {
  LayoutTask task;
  task.is_order = rows == v1::LAYOUT_EXPORT_POSITIONS;
  if (!arguments.memory.empty()) {
    CLEAVE_RETURN_IF_ERROR(ParseByteSize("--memory", arguments.memory).status());
    config.mutable_resources()->set_memory(arguments.memory);
  }
  CLEAVE_ASSIGN_OR_RETURN(*task.request.mutable_config(), CompleteJobConfig(config));
  CLEAVE_ASSIGN_OR_RETURN(task.model, ReadModelFor(config, arguments.model));
  CLEAVE_ASSIGN_OR_RETURN(task.dataset, DatasetSource::Find(arguments.path, "."));
  if (arguments.out.empty()) return task;
  task.request.set_rows(rows);
  CLEAVE_ASSIGN_OR_RETURN(task.file,
                          LayoutFile::Create(OutTable(arguments, task.dataset.files()), rows));
  return task;
}

absl::StatusOr<Answer> Run(LayoutTask& task, const Services& services, const Stop& stop) {
  const Client client(services.address(), stop.token());
  v1::JobConfig& config = *task.request.mutable_config();
  CLEAVE_ASSIGN_OR_RETURN(*config.mutable_dataset(),
                          task.dataset.Resolve(client, MemoryBudget(config), /*to_train=*/false));
  if (task.file) {
    CLEAVE_ASSIGN_OR_RETURN(const v1::Dataset dataset, client.GetDataset(config.dataset().name()));
    task.file->MatchIds(dataset);
  }
  CLEAVE_RETURN_IF_ERROR(services.AwaitWorkers());
  std::unique_ptr<HelperJob> embeddings;
  if (task.model) {
    CLEAVE_ASSIGN_OR_RETURN(embeddings, task.model->Embed(client, config));
    task.request.mutable_embeddings()->set_job_id(embeddings->id());
  }
  ShowLiveLine(task.is_order ? "reordering" : "partitioning");
  const absl::StatusOr<v1::LayoutReport> report =
      client.MakeLayout(task.request, [&](const v1::LayoutRows& rows) {
        return task.file ? task.file->Add(rows) : absl::OkStatus();
      });
  ShowLiveLine("");
  CLEAVE_RETURN_IF_ERROR(report.status());
  if (task.file) CLEAVE_RETURN_IF_ERROR(task.file->Finish());

  Figures figures;
  if (task.is_order) {
    AddOrder(*report, figures);
  } else {
    AddPartition(*report, PartCount(config), figures);
  }
  figures.AddSeconds("seconds", report->seconds(), "time to compute");
  figures.AddSeconds("load_seconds", report->load_seconds(), "time to load");
  if (embeddings) figures.AddSeconds("embedding_seconds", embeddings->seconds(), "time to embed");
  return figures.ToAnswer();
}

absl::Status LayoutCommand(const Invocation& call, const v1::JobConfig& config,
                           v1::LayoutExport rows) {
  CLEAVE_ASSIGN_OR_RETURN(LayoutTask task, Prepare(call.arguments, config, rows));
  JobModules modules;
  if (task.model) modules.Add(task.model->job.config, task.model->job.module_folders);
  CLEAVE_ASSIGN_OR_RETURN(const auto services,
                          OpenServices(call, task.dataset, /*workers=*/1, modules));
  const absl::StatusOr<Answer> answer = Run(task, *services, call.stop);
  CLEAVE_RETURN_IF_ERROR(services->Blame(answer.status()));
  call.print(*answer);
  return absl::OkStatus();
}

}  // namespace

absl::Status PartitionCommand(const Invocation& call) {
  const Arguments& arguments = call.arguments;
  v1::JobConfig config;
  if (!arguments.job_file.empty()) {
    CLEAVE_ASSIGN_OR_RETURN(const JobFile job, ReadJobFile(arguments.job_file, {}));
    config = job.config;
    config.clear_parallel();
  }
  std::string method = arguments.method;
  if (method.empty()) method = arguments.edges ? "hdrf" : "multilevel";
  if (arguments.edges && method == "hash") method = "edge-hash";
  CLEAVE_RETURN_IF_ERROR(
      CheckChoice("--method", method, arguments.edges ? EdgePartitioners() : Partitioners()));
  config.mutable_parallel()->set_partitioner(method);
  config.mutable_parallel()->set_workers(arguments.parts);
  if (!arguments.balance.empty()) config.mutable_parallel()->set_balance(arguments.balance);
  return LayoutCommand(call, config,
                       arguments.edges ? v1::LAYOUT_EXPORT_EDGE_PARTS : v1::LAYOUT_EXPORT_PARTS);
}

absl::Status ReorderCommand(const Invocation& call) {
  const std::string& method = call.arguments.method;
  v1::JobConfig config;
  config.mutable_parallel()->set_partitioner("hash");
  config.mutable_parallel()->set_order(method.empty() ? "rabbit" : method);
  CLEAVE_RETURN_IF_ERROR(CheckChoice("--method", config.parallel().order(), Orders()));
  return LayoutCommand(call, config, v1::LAYOUT_EXPORT_POSITIONS);
}

}  // namespace cleave
