// The commands that run, follow and fetch jobs.

#include "client/cli/describe.h"
#include "client/cli/job_runs.h"
#include "client/files/text.h"
#include "common/job/validation/complete_config.h"
#include "common/status.h"

namespace cleave {
namespace {

absl::StatusOr<Job> ReadNamedJob(const Arguments& arguments) {
  CLEAVE_ASSIGN_OR_RETURN(Job job, ReadJob(arguments));
  if (arguments.name.empty()) return job;
  job.config.set_name(arguments.name);
  job.stated.set_name(arguments.name);
  CLEAVE_RETURN_IF_ERROR(CompleteJobConfig(job.config).status());
  return job;
}

}  // namespace

absl::Status TrainCommand(const Invocation& call) {
  CLEAVE_ASSIGN_OR_RETURN(Job job, ReadNamedJob(call.arguments));
  return RunJob(call, std::move(job));
}

absl::Status SubmitCommand(const Invocation& call) {
  CLEAVE_ASSIGN_OR_RETURN(Job job, ReadNamedJob(call.arguments));
  return QueueJob(call, std::move(job));
}

absl::Status WorkersCommand(const Invocation& call) {
  CLEAVE_ASSIGN_OR_RETURN(const auto daemons, ServerClient(call).ListDaemons());
  call.print(DescribeWorkers(daemons));
  return absl::OkStatus();
}

absl::Status JobsCommand(const Invocation& call) {
  return OnJob(call, [&](const Client& client) -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(const auto jobs, client.ListJobs());
    call.print(DescribeJobs(jobs));
    return absl::OkStatus();
  });
}

absl::Status StatusCommand(const Invocation& call) {
  return OnJob(call, [&](const Client& client) -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(const v1::Job job, client.GetJob(call.arguments.job_id));
    call.print(DescribeJob(job));
    return absl::OkStatus();
  });
}

absl::Status WatchCommand(const Invocation& call) {
  CLEAVE_ASSIGN_OR_RETURN(const v1::Job job, Follow(ServerClient(call), call.arguments.job_id));
  // The outcome says the error.
  v1::Job shown = job;
  shown.clear_error();
  call.print({DescribeJob(shown).text, DescribeJob(job).json});
  return Outcome(job);
}

absl::Status CancelCommand(const Invocation& call) {
  CLEAVE_ASSIGN_OR_RETURN(const v1::Job job, ServerClient(call).CancelJob(call.arguments.job_id));
  call.print({"cancelled job " + Printable(job.id()) + "\n", DescribeJob(job).json});
  return absl::OkStatus();
}

absl::Status ResumeCommand(const Invocation& call) {
  const std::string& id = call.arguments.job_id;
  if (absl::IsUnavailable(ServerClient(call).GetJob(id).status())) {
    v1::Job local;
    CLEAVE_RETURN_IF_ERROR(OnJob(call, [&](const Client& client) -> absl::Status {
      CLEAVE_ASSIGN_OR_RETURN(local, client.GetJob(id));
      return absl::OkStatus();
    }));
    if (call.arguments.server.empty() && IsLocal(local)) return ResumeLocalJob(call, local);
  }
  if (!call.arguments.out.empty()) {
    return BadInput("a server only queues the job again; give --out to 'cleave download'");
  }
  SayFlagsThatServersIgnore(call.arguments);
  CLEAVE_ASSIGN_OR_RETURN(const v1::Job job, ServerClient(call).ResumeJob(id));
  call.print({"resumed job " + Printable(job.id()) + "\n", DescribeJob(job).json});
  return absl::OkStatus();
}

absl::Status DownloadCommand(const Invocation& call) {
  return OnJob(call, [&](const Client& client) -> absl::Status {
    CLEAVE_ASSIGN_OR_RETURN(const v1::Job job, client.GetJob(call.arguments.job_id));
    if (job.state() == v1::JOB_STATE_QUEUED || job.state() == v1::JOB_STATE_RUNNING) {
      return absl::NotFoundError(
          absl::StrCat("job ", job.id(), " has no results: its state is ", StateName(job.state())));
    }
    return SaveResults(call, client, job);
  });
}

}  // namespace cleave
