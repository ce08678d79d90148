#include "client/cli/describe.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "client/cli/terminal.h"
#include "client/files/manifest.h"
#include "client/files/text.h"
#include "common/job/byte_size.h"

namespace cleave {
namespace {

using Json = nlohmann::ordered_json;
using Rows = std::vector<std::vector<std::string>>;
using Names = google::protobuf::RepeatedPtrField<std::string>;

Answer MakeAnswer(std::string text, const Json& json) {
  return {std::move(text),
          json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace)};
}

std::string LocalTime(int64_t unix_ms) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixMillis(unix_ms),
                          absl::LocalTimeZone());
}

std::string Percent(double share) { return absl::StrFormat("%.2f%%", 100 * share); }

std::string Steps(const v1::Job& job) {
  return absl::StrCat(job.progress().step(), "/", job.progress().total_steps());
}

// Lists enough names for a column that should not be among them to stand out.
std::string Abridged(const Names& names) {
  constexpr int kFirst = 8;
  constexpr int kLast = 3;
  if (names.size() <= kFirst + kLast + 1) return absl::StrJoin(names, ", ");
  return absl::StrCat(absl::StrJoin(names.begin(), names.begin() + kFirst, ", "), ", ... ",
                      absl::StrJoin(names.end() - kLast, names.end(), ", "));
}

int64_t Total(const v1::SplitCounts& splits) {
  return splits.train() + splits.val() + splits.test();
}

std::string SplitText(const v1::SplitCounts& splits) {
  return absl::StrCat(Grouped(splits.train()), " train, ", Grouped(splits.val()), " val, ",
                      Grouped(splits.test()), " test");
}

template <typename Type>
std::string TotalCount(const google::protobuf::RepeatedPtrField<Type>& types) {
  int64_t count = 0;
  for (const Type& type : types) count += type.count();
  return Grouped(count);
}

std::string_view PrecisionOf(const v1::VertexType& type) {
  return PrecisionName(static_cast<Precision>(type.feature_precision()));
}

void AddRows(const v1::VertexType& type, Rows& rows) {
  rows.push_back(
      {"vertices " + type.name(),
       absl::StrCat(Grouped(type.count()), " with ", type.text_ids() ? "text" : "integer", " ids; ",
                    Grouped(type.isolated()), " isolated")});
  rows.push_back({"  features", type.feature_width() == 0
                                    ? "none"
                                    : absl::StrCat(Grouped(type.feature_width()), ", from ",
                                                   Abridged(type.feature_columns()), "; stored as ",
                                                   PrecisionOf(type))});
  if (type.classes().empty()) {
    rows.push_back({"  classes", "none"});
    return;
  }
  rows.push_back(
      {"  classes", absl::StrCat(Grouped(type.classes_size()), " over ", Grouped(type.labelled()),
                                 " labelled vertices: ", Abridged(type.classes()))});
  if (type.classes_size() > 10 && type.classes_size() > type.labelled() / 2) {
    rows.push_back({"  warning", "few vertices share a label; labels are classes, not quantities"});
  }
  rows.push_back({"  splits", SplitText(type.splits()) + (type.split_generated()
                                                              ? " (generated: the files have none)"
                                                              : " (from the files)")});
}

void AddRows(const v1::Dataset& dataset, const v1::EdgeType& type, Rows& rows) {
  std::string summary = Grouped(type.count());
  if (dataset.vertex_types_size() > 1) {
    absl::StrAppend(&summary, " from ", dataset.vertex_types(type.from()).name(), " to ",
                    dataset.vertex_types(type.to()).name());
  }
  absl::StrAppend(
      &summary, "; ", Grouped(type.duplicates()), " duplicates, ", Grouped(type.self_loops()),
      " self-loops", type.weighted() ? "; weighted" : "",
      type.negative_weights() > 0 ? ", " + Grouped(type.negative_weights()) + " negative" : "",
      type.timed() ? "; timed" : "");
  rows.push_back({"edges " + type.name(), summary});
  rows.push_back(
      {"  direction", type.undirected()
                          ? "undirected; " + Grouped(type.reverses_added()) + " reverse edges added"
                          : "directed; messages flow from src to dst"});
  if (Total(type.splits()) > 0) rows.push_back({"  splits", SplitText(type.splits())});
}

Json ToJson(const v1::SplitCounts& splits) {
  return {{"train", splits.train()}, {"val", splits.val()}, {"test", splits.test()}};
}

Json IdOrLabel(const std::string& value, bool text) {
  return text ? Json(value) : Json(std::stoll(value));
}

Json Labels(const Names& names, bool text) {
  Json labels = Json::array();
  for (const std::string& name : names) labels.push_back(IdOrLabel(name, text));
  return labels;
}

Json ToJson(const v1::VertexType& type) {
  const Names& columns = type.feature_columns();
  return {{"name", type.name()},
          {"count", type.count()},
          {"text_ids", type.text_ids()},
          {"feature_width", type.feature_width()},
          {"feature_precision", PrecisionOf(type)},
          {"feature_columns", std::vector<std::string>(columns.begin(), columns.end())},
          {"classes", Labels(type.classes(), type.text_classes())},
          {"labelled", type.labelled()},
          {"splits", ToJson(type.splits())},
          {"split_generated", type.split_generated()},
          {"isolated", type.isolated()}};
}

Json ToJson(const v1::Dataset& dataset, const v1::EdgeType& type) {
  return {{"name", type.name()},
          {"from", dataset.vertex_types(type.from()).name()},
          {"to", dataset.vertex_types(type.to()).name()},
          {"count", type.count()},
          {"undirected", type.undirected()},
          {"reverses_added", type.reverses_added()},
          {"duplicates", type.duplicates()},
          {"self_loops", type.self_loops()},
          {"weighted", type.weighted()},
          {"negative_weights", type.negative_weights()},
          {"timed", type.timed()},
          {"splits", ToJson(type.splits())}};
}

Json ToJson(const v1::Dataset& dataset) {
  Json vertex_types = Json::array();
  for (const auto& type : dataset.vertex_types()) vertex_types.push_back(ToJson(type));
  Json edge_types = Json::array();
  for (const auto& type : dataset.edge_types()) edge_types.push_back(ToJson(dataset, type));
  return {{"name", dataset.ref().name()},
          {"version", dataset.ref().version()},
          {"created_unix_ms", dataset.created_unix_ms()},
          {"vertex_types", vertex_types},
          {"edge_types", edge_types}};
}

Json ToJson(const v1::Job& job) {
  const v1::Progress& progress = job.progress();
  return {{"id", job.id()},
          {"state", StateName(job.state())},
          {"kind", job.config().has_infer() ? "infer" : "train"},
          {"step", progress.step()},
          {"total_steps", progress.total_steps()},
          {"epoch", progress.epoch()},
          {"loss", progress.loss()},
          {"val_accuracy", progress.has_val_accuracy() ? Json(progress.val_accuracy()) : Json()},
          {"test_accuracy", progress.has_test_accuracy() ? Json(progress.test_accuracy()) : Json()},
          {"error", job.error()},
          {"activity", job.activity()},
          {"dataset", job.config().dataset().name()},
          {"dataset_version", job.config().dataset().version()},
          {"workers", job.config().parallel().workers()},
          {"active_workers", job.active_workers()},
          {"attempt", job.attempt()},
          {"recoveries", job.recoveries()},
          {"last_fault", job.last_fault()},
          {"checkpoint_step", progress.checkpoint_step()},
          {"resumed_step", progress.resumed_step()},
          {"submitted_unix_ms", job.submitted_unix_ms()},
          {"started_unix_ms", job.started_unix_ms()},
          {"finished_unix_ms", job.finished_unix_ms()}};
}

}  // namespace

std::string StateName(v1::JobState state) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::JobState_Name(state), "JOB_STATE_"));
}

Answer DescribeError(std::string_view message) { return MakeAnswer("", {{"error", message}}); }

Answer DescribeJob(const v1::Job& job) {
  const v1::Progress& progress = job.progress();
  const v1::DatasetRef& dataset = job.config().dataset();
  Rows rows = {{"job", job.id()}, {"state", StateName(job.state())}};
  if (!job.activity().empty()) rows.push_back({"activity", job.activity()});
  if (!job.error().empty()) rows.push_back({"error", job.error()});
  rows.push_back({"dataset", absl::StrCat(dataset.name(), ", version ", dataset.version())});
  const bool infers = job.config().has_infer();
  rows.push_back({infers ? "vertices" : "step", Steps(job)});
  if (progress.step() > 0 && !infers) {
    rows.push_back({"epoch", absl::StrCat(progress.epoch())});
    rows.push_back({"loss", absl::StrFormat("%.4f", progress.loss())});
  }
  if (progress.has_val_accuracy()) {
    rows.push_back({"val accuracy", Percent(progress.val_accuracy())});
  }
  if (progress.has_test_accuracy()) {
    rows.push_back({"test accuracy", Percent(progress.test_accuracy())});
  }
  if (progress.checkpoint_step() > 0 && job.state() != v1::JOB_STATE_SUCCEEDED) {
    rows.push_back(
        {"checkpoint", absl::StrCat(infers ? "vertex " : "step ", progress.checkpoint_step())});
  }
  if (!job.last_fault().empty()) {
    rows.push_back({"recoveries", absl::StrCat(job.recoveries())});
    rows.push_back({"last fault", job.last_fault()});
    rows.push_back(
        {"workers", absl::StrCat(job.active_workers(), " of ", job.config().parallel().workers())});
  }
  rows.push_back({"submitted", LocalTime(job.submitted_unix_ms())});
  if (job.started_unix_ms() > 0) rows.push_back({"started", LocalTime(job.started_unix_ms())});
  if (job.finished_unix_ms() > 0) rows.push_back({"finished", LocalTime(job.finished_unix_ms())});
  return MakeAnswer(Table(rows), ToJson(job));
}

Answer DescribeJobs(const std::vector<v1::Job>& jobs) {
  Rows rows = {{"ID", "STATE", "STEP", "DATASET", "SUBMITTED", "NOTE"}};
  Json json = Json::array();
  for (const v1::Job& job : jobs) {
    rows.push_back({job.id(), StateName(job.state()), Steps(job), job.config().dataset().name(),
                    LocalTime(job.submitted_unix_ms()),
                    job.error().empty() ? job.activity() : job.error()});
    json.push_back(ToJson(job));
  }
  return MakeAnswer(Table(rows), json);
}

Answer DescribeDataset(const v1::Dataset& dataset) {
  Rows rows = {
      {"dataset", absl::StrCat(dataset.ref().name(), ", version ", dataset.ref().version())}};
  for (const auto& type : dataset.vertex_types()) AddRows(type, rows);
  for (const auto& type : dataset.edge_types()) AddRows(dataset, type, rows);
  if (dataset.edge_types().empty()) rows.push_back({"edges", "none"});
  return MakeAnswer(Table(rows), ToJson(dataset));
}

Answer DescribeDatasets(const std::vector<v1::Dataset>& datasets) {
  Rows rows = {{"NAME", "VERSION", "VERTICES", "EDGES", "IMPORTED"}};
  Json json = Json::array();
  for (const v1::Dataset& dataset : datasets) {
    rows.push_back({dataset.ref().name(), absl::StrCat(dataset.ref().version()),
                    TotalCount(dataset.vertex_types()), TotalCount(dataset.edge_types()),
                    LocalTime(dataset.created_unix_ms())});
    json.push_back(ToJson(dataset));
  }
  return MakeAnswer(Table(rows), json);
}

Answer DescribeDeletion(const std::string& kind, const std::string& name) {
  return MakeAnswer(absl::StrCat("deleted ", kind, " ", Printable(name), "\n"),
                    {{"deleted", name}});
}

Answer DescribeCluster(const std::string& address, const std::vector<DaemonInfo>& daemons) {
  Rows rows = {{"DAEMON", "ADDRESS", "METRICS", "PID"}};
  Json json = Json::array();
  for (const DaemonInfo& daemon : daemons) {
    rows.push_back({daemon.name, daemon.address, daemon.metrics, absl::StrCat(daemon.pid)});
    json.push_back({{"name", daemon.name},
                    {"role", daemon.role},
                    {"address", daemon.address},
                    {"metrics", daemon.metrics},
                    {"pid", daemon.pid}});
  }
  return MakeAnswer(
      absl::StrCat(Table(rows), "Cleave is serving at ", Printable(address), " until Ctrl-C\n"),
      {{"address", address}, {"daemons", json}});
}

Answer DescribeWorkers(const std::vector<v1::Daemon>& daemons) {
  Rows rows = {{"WORKER", "DEVICE", "THREADS", "MEMORY", "GFLOP/S", "GB/S", "MODEL"}};
  Json json = Json::array();
  for (const v1::Daemon& worker : daemons) {
    if (worker.role() != v1::ROLE_WORKER) continue;
    const v1::Rates& rates = worker.rates();
    rows.push_back({worker.name(), worker.device(), absl::StrCat(worker.threads()),
                    FormatByteSize(worker.memory_bytes()),
                    absl::StrFormat("%.0f", rates.operations_per_second() / 1e9),
                    absl::StrFormat("%.1f", rates.bytes_per_second() / 1e9),
                    worker.device_model()});
    json.push_back({{"name", worker.name()},
                    {"device", worker.device()},
                    {"device_model", worker.device_model()},
                    {"threads", worker.threads()},
                    {"memory_bytes", worker.memory_bytes()},
                    {"operations_per_second", rates.operations_per_second()},
                    {"bytes_per_second", rates.bytes_per_second()}});
  }
  return MakeAnswer(Table(rows), json);
}

Answer DescribePredictions(const v1::PredictResponse& response) {
  const v1::Classes& classes = response.classes();
  Rows rows = {{"ID", "PREDICTION", "PROBABILITY"}};
  Json json = Json::array();
  for (const v1::Prediction& own : response.predictions()) {
    const float greatest = own.logits().empty() ? 0 : std::ranges::max(own.logits());
    double total = 0;
    for (const float logit : own.logits()) total += std::exp(logit - greatest);
    rows.push_back({own.id(), own.prediction(), Percent(1 / total)});
    json.push_back({{"id", IdOrLabel(own.id(), response.text_ids())},
                    {"prediction", IdOrLabel(own.prediction(), classes.text())},
                    {"logits", std::vector(own.logits().begin(), own.logits().end())},
                    {"embedding", std::vector(own.embedding().begin(), own.embedding().end())}});
  }
  return MakeAnswer(Table(rows),
                    {{"classes", Labels(classes.names(), classes.text())}, {"predictions", json}});
}

absl::StatusOr<Answer> DescribeResults(const std::string& id, const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / "report.json";
  const Json report = Json::parse(std::ifstream(file), nullptr, /*allow_exceptions=*/false);
  if (!report.is_object()) return absl::DataLossError(file.string() + " is not a JSON object");
  const Json metrics = report.value("metrics", Json::object());
  Rows rows;
  for (const std::string split : {"val", "test"}) {
    const Json accuracy = metrics.value(split, Json::object()).value("accuracy", Json());
    if (accuracy.is_number()) rows.push_back({split + " accuracy", Percent(accuracy)});
  }
  rows.push_back({"results", folder.string()});
  return MakeAnswer(Table(rows), {{"id", id},
                                  {"out", std::filesystem::absolute(folder).string()},
                                  {"metrics", metrics},
                                  {"counters", report.value("counters", Json::object())}});
}

}  // namespace cleave
