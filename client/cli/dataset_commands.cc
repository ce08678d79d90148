// The commands that store, list and free datasets.

#include "client/cli/commands.h"
#include "client/cli/dataset_source.h"
#include "client/cli/describe.h"
#include "client/cli/job_runs.h"
#include "client/cli/json_answer.h"
#include "client/cli/services.h"
#include "client/cli/terminal.h"
#include "client/client.h"
#include "client/files/file_system.h"
#include "client/files/text.h"
#include "client/local/job_modules.h"
#include "common/home.h"
#include "common/job/byte_size.h"
#include "common/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<std::unique_ptr<Services>> OpenCatalog(const Invocation& call) {
  return Services::Open(call.arguments.server, StoreNeed::kDatasets, {}, call.stop);
}

// Imports a path as a job on that path would.
absl::Status ImportUnnamed(const Invocation& call, const Client& client, const ReadOptions& options,
                           int64_t memory_bytes) {
  CLEAVE_ASSIGN_OR_RETURN(const auto source,
                          DatasetSource::Find(call.arguments.path, ".", options));
  CLEAVE_ASSIGN_OR_RETURN(
      const v1::Dataset dataset,
      source.Import(client, memory_bytes, /*to_train=*/false, /*summarize=*/false));
  call.print(DescribeDataset(client.WithStoredSize(dataset)));
  return absl::OkStatus();
}

// Adds to a report a row for each dataset, or for the one named.
absl::Status CompactDatasets(const Client& client, const std::string& only, Rows& rows,
                             Json& json) {
  std::vector<std::string> names = {only};
  if (only.empty()) {
    CLEAVE_ASSIGN_OR_RETURN(const auto datasets, client.ListDatasets());
    names.clear();
    for (const v1::Dataset& dataset : datasets) names.push_back(dataset.ref().name());
  }
  for (const std::string& name : names) {
    ShowLiveLine("compacting " + name);
    CLEAVE_ASSIGN_OR_RETURN(const v1::CompactDatasetResponse done, client.CompactDataset(name));
    rows.push_back({name, FormatByteSize(done.bytes_before()), FormatByteSize(done.bytes_after()),
                    absl::StrCat("versions: ", done.versions_freed(), " freed, ",
                                 done.versions_kept(), " kept")});
    json.push_back({{"name", name},
                    {"bytes_before", done.bytes_before()},
                    {"bytes_after", done.bytes_after()},
                    {"versions_freed", done.versions_freed()},
                    {"versions_kept", done.versions_kept()},
                    {"appends_merged", done.appends_merged()}});
  }
  return absl::OkStatus();
}

absl::Status FreeLostResults(const Client& client, Rows& rows, Json& json) {
  CLEAVE_ASSIGN_OR_RETURN(const auto stored, client.ListResults());
  for (const v1::StoredResults& results : stored) {
    if (!results.lost()) continue;
    CLEAVE_RETURN_IF_ERROR(client.DeleteJob(results.job_id()));
    rows.push_back({results.job_id(), FormatByteSize(results.stored_bytes()), "0",
                    "the results of a job that is not on record"});
    json.push_back({{"id", results.job_id()}, {"bytes", results.stored_bytes()}});
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CompactCommand(const Invocation& call) {
  CLEAVE_ASSIGN_OR_RETURN(const auto services, OpenCatalog(call));
  const Client client(services->address(), call.stop.token());
  Rows rows = {{"NAME", "BEFORE", "AFTER", "NOTE"}};
  Json json = {{"datasets", Json::array()}, {"lost_results", Json::array()}};
  absl::Status status;
  if (call.arguments.name.empty()) status = FreeLostResults(client, rows, json["lost_results"]);
  if (status.ok()) status = CompactDatasets(client, call.arguments.name, rows, json["datasets"]);
  ShowLiveLine("");
  CLEAVE_RETURN_IF_ERROR(services->Blame(status));
  call.print(MakeAnswer(Aligned(rows), json));
  return absl::OkStatus();
}

absl::Status ImportCommand(const Invocation& call) {
  int64_t memory_bytes = 0;
  if (!call.arguments.memory.empty()) {
    CLEAVE_ASSIGN_OR_RETURN(memory_bytes, ParseByteSize("--memory", call.arguments.memory));
  }
  const ReadOptions options = {.format = call.arguments.format,
                               .undirected = call.arguments.undirected};
  CLEAVE_ASSIGN_OR_RETURN(const DatasetFiles files,
                          DatasetFiles::Open(call.arguments.path, options));
  CLEAVE_ASSIGN_OR_RETURN(const auto services, OpenCatalog(call));
  const Client client(services->address(), call.stop.token());
  if (call.arguments.name.empty()) {
    return services->Blame(ImportUnnamed(call, client, options, memory_bytes));
  }
  CLEAVE_ASSIGN_OR_RETURN(const fs::path shown, ResolvePath(call.arguments.path));
  Say(absl::StrCat("importing ", shown.string(), " into ",
                   services->cluster() != nullptr ? (CleaveHome() / "store").string()
                                                  : "the server at " + services->address()));
  v1::ImportHeader header;
  header.set_name(call.arguments.name);
  header.set_memory_bytes(memory_bytes);
  header.set_again(call.arguments.again);
  bool repeated = false;
  const auto dataset = ImportFiles(client, files, header, &repeated);
  CLEAVE_RETURN_IF_ERROR(services->Blame(dataset.status()));
  call.print(DescribeDataset(client.WithStoredSize(*dataset), repeated));
  return absl::OkStatus();
}

absl::Status AppendCommand(const Invocation& call) {
  CLEAVE_ASSIGN_OR_RETURN(DatasetFiles files,
                          DatasetFiles::Open(call.arguments.path, {.of_changes = true}));
  CLEAVE_ASSIGN_OR_RETURN(const auto services, OpenCatalog(call));
  v1::ImportHeader header;
  header.set_name(call.arguments.name);
  header.set_append(true);
  header.set_again(call.arguments.again);
  const Client client(services->address(), call.stop.token());
  const absl::StatusOr<v1::Dataset> stored = client.GetDataset(call.arguments.name);
  CLEAVE_RETURN_IF_ERROR(services->Blame(stored.status()));
  files.ConformTo(*stored);
  bool repeated = false;
  const auto dataset = ImportFiles(client, files, header, &repeated);
  CLEAVE_RETURN_IF_ERROR(services->Blame(dataset.status()));
  call.print(DescribeDataset(client.WithStoredSize(*dataset), repeated));
  return absl::OkStatus();
}

absl::Status DatasetsCommand(const Invocation& call) {
  CLEAVE_ASSIGN_OR_RETURN(const auto services, OpenCatalog(call));
  const auto datasets = Client(services->address(), call.stop.token()).ListDatasets();
  CLEAVE_RETURN_IF_ERROR(services->Blame(datasets.status()));
  call.print(DescribeDatasets(*datasets));
  return absl::OkStatus();
}

absl::Status DeleteCommand(const Invocation& call) {
  const Arguments& arguments = call.arguments;
  if (arguments.name.empty() == arguments.job_id.empty())
    return BadInput("give a dataset's NAME, or --job ID");
  if (arguments.name.empty()) {
    return OnJob(call, [&](const Client& client) -> absl::Status {
      CLEAVE_RETURN_IF_ERROR(client.DeleteJob(arguments.job_id));
      ForgetModuleFolders(arguments.job_id);
      call.print(DescribeDeletion("job", arguments.job_id));
      return absl::OkStatus();
    });
  }
  CLEAVE_ASSIGN_OR_RETURN(const auto services, OpenCatalog(call));
  const Client client(services->address(), call.stop.token());
  CLEAVE_RETURN_IF_ERROR(services->Blame(client.DeleteDataset(arguments.name)));
  call.print(DescribeDeletion("dataset", arguments.name));
  return absl::OkStatus();
}

}  // namespace cleave
