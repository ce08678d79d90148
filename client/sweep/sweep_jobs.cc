#include "client/sweep/sweep_jobs.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "client/cli/terminal.h"
#include "client/files/job_file.h"
#include "client/files/text.h"
#include "common/status.h"

namespace cleave {
namespace {

// Cuts `start` short if need be, so that the whole is a valid job name.
std::string RunName(std::string start, const std::string& end) {
  constexpr size_t kMostNameBytes = 200;
  constexpr std::string_view kCut = "...";
  if (start.size() + end.size() <= kMostNameBytes) return start + end;
  size_t kept = kMostNameBytes - end.size() - kCut.size();
  while (kept > 0 && !StartsCharacter(start[kept])) --kept;
  start.resize(kept);
  return absl::StrCat(start, kCut, end);
}

absl::Status InSetting(const absl::Status& status, const std::string& label) {
  return label.empty() ? status : Annotate(status, "with " + label);
}

}  // namespace

absl::StatusOr<SweepJobs> SweepJobs::Read(const Arguments& arguments, const Stop& stop) {
  const SweepArguments& asked = arguments.sweep;
  CLEAVE_ASSIGN_OR_RETURN(SweepGrid grid, SweepGrid::Parse(asked.vary, asked.average, asked.seeds));
  const std::filesystem::path file = arguments.job_file;
  if (std::error_code ignored; std::filesystem::is_fifo(file, ignored)) {
    return BadInput(Printable(file.string()),
                    " is a pipe, but a sweep reads its job once for each setting; give a file");
  }
  SweepJobs jobs(std::move(grid));
  jobs.files_ = {file};
  for (const GridPoint& varied : jobs.grid_.varied) {
    for (const GridPoint& averaged : jobs.grid_.averaged) {
      CLEAVE_RETURN_IF_ERROR(stop.cause());
      GridPoint point = varied;
      point.insert(point.end(), averaged.begin(), averaged.end());
      CLEAVE_RETURN_IF_ERROR(InSetting(jobs.Add(arguments, point), LabelOf(point)));
    }
  }
  CLEAVE_RETURN_IF_ERROR(jobs.CheckDistinct());
  jobs.module_folders_ = jobs.modules_.LastingFolders(arguments.workers.python);
  jobs.name_ = arguments.name.empty() ? jobs.combinations_.front().stated.name() : arguments.name;
  if (jobs.name_.empty()) jobs.name_ = Printable(file.stem().string());
  return jobs;
}

absl::Status SweepJobs::Add(Arguments arguments, const GridPoint& point) {
  for (const KeyValue& own : point) arguments.overrides.push_back(own.key + "=" + own.text);
  CLEAVE_ASSIGN_OR_RETURN(Job job, ReadJob(arguments));
  if (job.config.eval().every() == 0) {
    return BadInput("eval.every is 0, but a sweep ranks its settings by validation");
  }
  modules_.Add(job.modules);
  const SourceKey source{job.dataset.Portable(), job.config.split(),
                         job.config.train().init_from()};
  combinations_.push_back({LabelOf(point), source, job.stated});
  if (sources_.contains(source)) return absl::OkStatus();
  const Paths own_files = job.dataset.files();
  files_.insert(files_.end(), own_files.begin(), own_files.end());
  sources_.emplace(source, std::move(job));
  return absl::OkStatus();
}

// A repeat would take time, and make the spread look smaller than it is.
absl::Status SweepJobs::CheckDistinct() const {
  std::map<std::pair<SourceKey, std::string>, const Combination*> seen;
  for (const Combination& own : combinations_) {
    const auto [earlier, is_new] =
        seen.try_emplace({own.source, own.stated.SerializeAsString()}, &own);
    if (is_new) continue;
    return BadInput(earlier->second->label, " and ", own.label,
                    " are the same job; a value is repeated, or one key replaces another");
  }
  return absl::OkStatus();
}

absl::StatusOr<Sweep> SweepJobs::Prepare(const Client& client) {
  for (auto& source : sources_) {
    CLEAVE_RETURN_IF_ERROR(
        ThroughOutages(client, [&] { return source.second.ResolveDataset(client); }));
  }
  Sweep sweep{name_};
  absl::Status status;
  for (int64_t next = 0; status.ok() && next < std::ssize(combinations_); ++next) {
    ShowLiveLine(absl::StrCat("checking ", next + 1, " of ", combinations_.size()));
    status = InSetting(Check(client, next, sweep), combinations_[next].label);
  }
  ShowLiveLine("");
  CLEAVE_RETURN_IF_ERROR(status);
  return sweep;
}

// Also adds the combination's runs to the sweep.
absl::Status SweepJobs::Check(const Client& client, int64_t combination, Sweep& sweep) const {
  const int64_t first_run = combination * grid_.seeds;
  v1::SubmitJobRequest request = Request(first_run);
  request.set_dry_run(true);
  absl::StatusOr<v1::Job> planned;
  CLEAVE_RETURN_IF_ERROR(ThroughOutages(client, [&] {
    return (planned = client.SubmitJob(request, WeightsOf(first_run))).status();
  }));
  const std::string& metric = planned->config().eval().metric();
  if (combination == 0) sweep.metric = metric;
  if (metric != sweep.metric) {
    return BadInput("eval.metric is ", metric, ", but earlier settings have ", sweep.metric,
                    "; a sweep ranks by one metric, so give all the same eval.metric");
  }
  const int64_t points = std::ssize(grid_.averaged);
  if (combination % points == 0) {
    const SourceKey& source = combinations_[combination].source;
    if (!source.split.empty()) planned->mutable_config()->set_split(source.split);
    sweep.settings.push_back(
        {.varied = grid_.varied[combination / points],
         .job_yaml = JobToYaml(planned->config(), source.dataset, module_folders_)});
  }
  for (int64_t run = first_run; run < first_run + grid_.seeds; ++run) {
    const v1::JobConfig config = ConfigOf(run);
    sweep.settings.back().runs.push_back(
        {config.name(), grid_.averaged[combination % points], config.train().seed()});
  }
  return absl::OkStatus();
}

v1::JobConfig SweepJobs::ConfigOf(int64_t run) const {
  const Combination& own = combinations_[run / grid_.seeds];
  v1::JobConfig config = own.stated;
  // Unsigned, so that the largest seed wraps around.
  const auto seed = static_cast<int64_t>(static_cast<uint64_t>(config.train().seed()) +
                                         static_cast<uint64_t>(run % grid_.seeds));
  config.mutable_train()->set_seed(seed);
  config.set_name(RunName(own.label.empty() ? name_ : name_ + " " + own.label,
                          grid_.seeds > 1 ? absl::StrCat(" seed=", seed) : ""));
  return config;
}

v1::SubmitJobRequest SweepJobs::Request(int64_t run) const {
  v1::SubmitJobRequest request = sources_.at(combinations_[run / grid_.seeds].source).Request();
  v1::JobConfig config = ConfigOf(run);
  *config.mutable_dataset() = request.config().dataset();
  config.clear_split();
  if (request.config().has_split()) config.set_split(request.config().split());
  *request.mutable_config() = std::move(config);
  return request;
}

const ModelFile* SweepJobs::WeightsOf(int64_t run) const {
  return sources_.at(combinations_[run / grid_.seeds].source).weights.get();
}

int SweepJobs::most_workers() const {
  int most = 1;
  for (const Combination& own : combinations_)
    most = std::max(most, own.stated.parallel().workers());
  return most;
}

const DatasetSource& SweepJobs::dataset() const {
  for (const auto& [key, job] : sources_) {
    if (!job.dataset.is_path()) return job.dataset;
  }
  return sources_.begin()->second.dataset;
}

}  // namespace cleave
