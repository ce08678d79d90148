// `cleave infer` and `cleave predict`.

#include <filesystem>

#include "client/cli/describe.h"
#include "client/cli/job_runs.h"
#include "client/cli/saved_model.h"
#include "client/cli/served_request.h"
#include "client/cli/terminal.h"
#include "client/files/file_system.h"
#include "client/files/text.h"
#include "common/job/job_config.h"
#include "common/job/planning/inheritance.h"
#include "common/status.h"

namespace cleave {

namespace fs = std::filesystem;

absl::StatusOr<Job> JobOfModel(const Invocation& call) {
  const Arguments& arguments = call.arguments;
  Job job;
  JobFile file;
  Paths module_folders;
  std::optional<v1::DatasetRef> own_version;
  ReadOptions options;
  if (NamesJob(arguments.model)) {
    if (arguments.server.empty()) {
      return BadInput("there is no folder ", arguments.model, ", and a job's id needs --server");
    }
    CLEAVE_ASSIGN_OR_RETURN(const v1::Job trained, ServerClient(call).GetJob(arguments.model));
    job.model.set_model_job_id(trained.id());
    file.config = InheritModel(trained.config(), file.config);
    own_version = trained.config().dataset();
    own_version->set_created_unix_ms(trained.dataset_created_unix_ms());
    file.dataset = own_version->name();
  } else {
    CLEAVE_ASSIGN_OR_RETURN(const SavedModel saved, SavedModel::Read(arguments.model));
    job.weights = saved.weights;
    *job.model.mutable_classes() = saved.classes;
    // Held-out edges carry no messages, so the same ones must be held out as in training.
    options.split = saved.job.config.split();
    module_folders = saved.job.module_folders;
    file = {saved.job.dataset, saved.job.base, {}};
    file.config = InheritModel(saved.job.config, file.config);
  }
  if (!arguments.path.empty()) file = {arguments.path, ".", file.config};
  if (file.dataset.empty()) return BadInput("--dataset is required for weights without a job.yaml");
  file.config.mutable_infer();
  CLEAVE_ASSIGN_OR_RETURN(file, OverrideJob(std::move(file), arguments.overrides));
  job.config = file.config;
  job.modules.Add(job.config, module_folders);
  if (job.config.has_split()) options.split = job.config.split();
  // Naming a dataset gives it a base.
  if (own_version && file.base.empty()) {
    job.dataset = DatasetSource::Pinned(*own_version);
  } else {
    CLEAVE_ASSIGN_OR_RETURN(job.dataset, DatasetSource::Find(file.dataset, file.base, options));
  }
  return job;
}

namespace {

// What the command line asks about: only the request's ids, destinations, type and times.
absl::StatusOr<v1::PredictRequest> QuestionOf(const Arguments& arguments, bool of_edges) {
  const std::vector<std::string>& ids = arguments.ids;
  if (of_edges && ids.size() % 2 != 0) {
    return BadInput("this model predicts edges, so give the ids in pairs: SRC DST SRC DST...");
  }
  v1::PredictRequest question;
  question.set_vertex_type(arguments.predict.type);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (!IsText(ids[i])) return BadInput("the id ", Quoted(ids[i]), " is not UTF-8 text");
    *(of_edges && i % 2 == 1 ? question.add_destinations() : question.add_ids()) = ids[i];
  }
  for (const std::string& text : arguments.predict.times) {
    const std::optional<int64_t> time = ParseTime(text);
    if (!time) return BadInput("--at: ", WhyNoTime(text));
    question.add_times(*time);
  }
  if (question.times_size() == 1) {
    const int64_t for_all = question.times(0);
    question.mutable_times()->Resize(question.ids_size(), for_all);
  }
  return question;
}

absl::StatusOr<v1::PredictResponse> Predict(const Invocation& call, Job& job,
                                            const v1::PredictRequest& question,
                                            const Services& services) {
  const Client client(services.address(), call.stop.token());
  CLEAVE_ASSIGN_OR_RETURN(v1::PredictRequest request, ServedRequest(call.arguments, job, client));
  request.clear_ids();
  request.MergeFrom(question);
  CLEAVE_RETURN_IF_ERROR(services.AwaitWorkers());
  return client.Predict(std::move(request));
}

}  // namespace

absl::Status InferCommand(const Invocation& call) {
  const Arguments& arguments = call.arguments;
  CLEAVE_ASSIGN_OR_RETURN(Job job, JobOfModel(call));
  if (arguments.detach) return QueueJob(call, std::move(job));
  CLEAVE_ASSIGN_OR_RETURN(const fs::path out, ResolvePath(arguments.out));
  CLEAVE_ASSIGN_OR_RETURN(const fs::path model, ResolvePath(arguments.model));
  const auto is_model = [&](const fs::path& path) {
    std::error_code absent;
    return path == model || fs::equivalent(path, model, absent);
  };
  if (!out.empty() && (is_model(out) || is_model(out / "model.safetensors"))) {
    return BadInput("results would replace the model's own in ", out.string(),
                    "; choose another --out");
  }
  return RunJob(call, std::move(job));
}

absl::Status PredictCommand(const Invocation& call) {
  CLEAVE_ASSIGN_OR_RETURN(Job job, JobOfModel(call));
  if (call.arguments.list_modules) return ListModules(call, job.modules);
  CLEAVE_ASSIGN_OR_RETURN(const v1::PredictRequest question,
                          QuestionOf(call.arguments, PredictsEdgeLabels(job.config)));
  CLEAVE_ASSIGN_OR_RETURN(const auto services,
                          OpenServices(call, job.dataset, /*workers=*/1, job.modules));
  const absl::StatusOr<v1::PredictResponse> response = Predict(call, job, question, *services);
  if (const absl::Status status = services->Blame(response.status()); !status.ok()) {
    // A module's error is a traceback.
    return job.modules.names().empty() ? status : WithLines(status);
  }
  call.print(DescribePredictions(*response));
  return absl::OkStatus();
}

}  // namespace cleave
