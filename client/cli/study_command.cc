// The command `study`: which trials to run, and running them.

#include <cstring>
#include <fstream>

#include "client/cli/job_calls.h"
#include "client/cli/saved_model.h"
#include "client/cli/terminal.h"
#include "client/files/file_system.h"
#include "client/study/study.h"
#include "common/job/job_config.h"
#include "common/job/job_plan.h"
#include "common/job/layout_names.h"
#include "common/job/planning/layout_choice.h"
#include "common/job/validation/complete_config.h"
#include "common/status.h"

namespace cleave {
namespace {

namespace fs = std::filesystem;

// In the order given, each once.
template <typename T>
std::vector<T> Distinct(std::vector<T> values, const std::vector<T>& more) {
  for (const T& value : more) {
    if (std::ranges::count(values, value) == 0) values.push_back(value);
  }
  return values;
}

template <typename T>
std::vector<T> GivenOr(const std::vector<T>& given, const std::vector<T>& otherwise) {
  return Distinct({}, given.empty() ? otherwise : given);
}

// By worker count. Each count and sampler begins with the layout that costs nothing.
std::vector<Choice> ChoicesOf(const Arguments& arguments, const v1::JobConfig& job) {
  const StudyArguments& study = arguments.study;
  const int own = job.parallel().workers();
  std::vector<std::string> usual = {"ldg", "multilevel", "presample"};
  if (!arguments.model.empty()) usual.emplace_back(kEmbedPart);
  std::vector<Choice> choices;
  for (const int workers : GivenOr(study.workers, own > 1 ? std::vector{own} : std::vector{1, 2})) {
    for (const std::string& sampler : GivenOr(study.samplers, {job.sampler().type()})) {
      choices.push_back({workers, sampler, "hash", kNativeOrder});
      for (const std::string& partitioner : GivenOr(study.partitioners, usual)) {
        for (const std::string& order : GivenOr(study.orders, {kNativeOrder, "rabbit"})) {
          choices.push_back({workers, sampler, workers > 1 ? partitioner : "hash", order});
        }
      }
    }
  }
  return Distinct({}, choices);
}

v1::JobConfig TrialJob(v1::JobConfig job, const Choice& choice, int steps) {
  v1::ParallelConfig parallel;
  parallel.set_workers(choice.workers);
  parallel.set_min_workers(choice.workers);
  parallel.set_partitioner(choice.partitioner);
  parallel.set_order(choice.order);
  parallel.set_balance(job.parallel().balance());
  *job.mutable_parallel() = parallel;
  job.mutable_sampler()->set_type(choice.sampler);
  job.mutable_eval()->set_every(0);
  v1::TrainConfig& train = *job.mutable_train();
  train.set_epochs(steps);
  train.set_max_steps(steps);
  train.set_checkpoint_seconds(0);
  train.clear_checkpoint_every();
  train.clear_patience();
  return job;
}

absl::Status CheckWorkers(const Client& client, int wanted) {
  CLEAVE_ASSIGN_OR_RETURN(const std::vector<v1::Daemon> daemons, client.ListDaemons());
  const auto workers = CountWorkersForJobs(daemons);
  if (workers >= wanted) return absl::OkStatus();
  return BadInput("the study needs ", wanted, " workers, but the server has ", workers,
                  "; choose --workers");
}

absl::Status Save(const fs::path& folder, const std::string& json, const std::string& page) {
  CLEAVE_ASSIGN_OR_RETURN(const auto output, OutputFolder::Open(folder, {}));
  if (std::ofstream(output->Staged("study.json")) << json << '\n'
                                                  << std::flush &&
      std::ofstream(output->Staged("study.html")) << page << std::flush) {
    return output->Publish({"study.html", "study.json"});
  }
  return absl::InternalError(
      absl::StrCat("cannot write to ", folder.string(), ": ", std::strerror(errno)));
}

class StudyRun {
 public:
  StudyRun(const Invocation& call, Job job)
      : call_(call),
        job_(std::move(job)),
        choices_(ChoicesOf(call.arguments, job_.config)),
        steps_(call.arguments.study.steps + 2 * kUntimedSteps),
        study_{.dataset = job_.dataset.Portable(),
               .job = job_.config,
               .timed_steps = call.arguments.study.steps} {}

  absl::StatusOr<Study> Run() && {
    CLEAVE_RETURN_IF_ERROR(CheckChoices());
    while (study_.trials.size() < choices_.size()) {
      // Private daemons for each count, so that they share the cores as `train` would have them.
      const int workers = choices_[study_.trials.size()].workers;
      CLEAVE_ASSIGN_OR_RETURN(const auto services,
                              OpenServices(call_, job_.dataset, workers, job_.modules));
      CLEAVE_RETURN_IF_ERROR(services->Blame(RunOn(*services, workers)));
    }
    return std::move(study_);
  }

 private:
  int MostWorkers() const { return std::ranges::max(choices_, {}, &Choice::workers).workers; }

  absl::Status CheckChoices() {
    const std::string& folder = call_.arguments.model;
    if (call_.arguments.server.empty() && MostWorkers() > kMaxLocalWorkers) {
      return BadInput("without --server the most workers are ", kMaxLocalWorkers);
    }
    for (const Choice& choice : choices_) {
      CLEAVE_ASSIGN_OR_RETURN(const auto config,
                              CompleteJobConfig(TrialJob(job_.config, choice, steps_)));
      if (!NeedsEmbeddings(config) || model_) continue;
      if (folder.empty()) return BadInput("embedpart needs --model, the folder of a job's results");
      CLEAVE_ASSIGN_OR_RETURN(model_, SavedModel::Read(folder));
      job_.modules.Add(model_->job.config, model_->job.module_folders);
    }
    return absl::OkStatus();
  }

  absl::Status RunOn(const Services& services, int workers) {
    const Client client(services.address(), call_.stop.token());
    v1::JobConfig& config = job_.config;
    CLEAVE_RETURN_IF_ERROR(job_.ResolveDataset(client));
    // The trials must have the model and the batches that training would choose.
    v1::SubmitJobRequest dry_run = job_.Request();
    dry_run.set_dry_run(true);
    CLEAVE_ASSIGN_OR_RETURN(const v1::Job planned, client.SubmitJob(dry_run, job_.weights.get()));
    study_.job = config = planned.config();
    CLEAVE_RETURN_IF_ERROR(services.AwaitWorkers());
    if (services.cluster() == nullptr) CLEAVE_RETURN_IF_ERROR(CheckWorkers(client, MostWorkers()));
    CLEAVE_ASSIGN_OR_RETURN(const v1::Dataset dataset, client.GetDataset(config.dataset().name()));
    for (const Choice& choice : choices_) {
      CLEAVE_ASSIGN_OR_RETURN(const v1::JobConfig trial,
                              CompleteJobConfig(TrialJob(config, choice, steps_)));
      *dry_run.mutable_config() = trial;
      CLEAVE_RETURN_IF_ERROR(client.SubmitJob(dry_run, job_.weights.get()).status());
      const std::vector<std::string> changes = FitLayoutToBudget(trial, dataset).decisions;
      if (!changes.empty()) return BadInput("resources.memory allows only the ", changes.front());
    }
    const TrainingPlan training = CompileJob(config, dataset).training;
    study_.steps_per_epoch = training.steps_per_epoch;
    study_.total_steps = training.steps;
    std::unique_ptr<HelperJob> embeddings;
    if (model_) {
      CLEAVE_ASSIGN_OR_RETURN(embeddings, model_->Embed(client, config));
    }
    for (const Choice& choice : choices_) {
      if (choice.workers != workers) continue;
      Say(absl::StrCat("trial ", study_.trials.size() + 1, " of ", choices_.size(), ": ",
                       choice.Name()));
      CLEAVE_ASSIGN_OR_RETURN(Trial trial, RunTrial(client, choice, embeddings.get()));
      study_.trials.push_back(std::move(trial));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Trial> RunTrial(const Client& client, const Choice& choice,
                                 const HelperJob* embeddings) const {
    Trial trial{choice};
    v1::MakeLayoutRequest request;
    v1::JobConfig& config = *request.mutable_config();
    config = TrialJob(job_.config, choice, steps_);
    request.set_traffic_steps(steps_);
    if (NeedsEmbeddings(config)) {
      request.mutable_embeddings()->set_job_id(embeddings->id());
      trial.embedding_seconds = embeddings->seconds();
    }
    CLEAVE_ASSIGN_OR_RETURN(
        trial.layout, client.MakeLayout(request, [](const auto&) { return absl::OkStatus(); }));
    config.mutable_parallel()->set_partitioner(trial.layout.partitioner());
    config.mutable_parallel()->set_order(trial.layout.order());
    CLEAVE_ASSIGN_OR_RETURN(const auto job, HelperJob::Run(client, config));
    CLEAVE_ASSIGN_OR_RETURN(const std::string report, job->ReadReport());
    CLEAVE_RETURN_IF_ERROR(trial.ReadReport(report));
    return trial;
  }

  const Invocation& call_;
  Job job_;
  const std::vector<Choice> choices_;
  const int steps_;
  std::optional<SavedModel> model_;
  Study study_;
};

}  // namespace

absl::Status StudyCommand(const Invocation& call) {
  CLEAVE_ASSIGN_OR_RETURN(Job job, ReadJob(call.arguments));
  CLEAVE_ASSIGN_OR_RETURN(const fs::path folder,
                          ResolvePath(call.arguments.out.empty() ? "study" : call.arguments.out));
  CLEAVE_RETURN_IF_ERROR(OutputFolder::Check(folder, {"study.html", "study.json"}, {}));
  CLEAVE_ASSIGN_OR_RETURN(const Study study, StudyRun(call, std::move(job)).Run());
  const std::string json = StudyJson(study);
  call.print({absl::StrCat(Aligned(StudyTable(study)), "\n", study.Recommendation(), "\n"), json});
  CLEAVE_RETURN_IF_ERROR(Save(folder, json, StudyPage(study)));
  Say("saved study.json and study.html in " + folder.string());
  return absl::OkStatus();
}

}  // namespace cleave
