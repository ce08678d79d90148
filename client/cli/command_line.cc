#include "client/cli/command_line.h"

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iostream>
#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/files/text.h"
#include "common/device/device_flag.h"
#include "common/graph/limits.h"
#include "common/job/layout_names.h"
#include "common/version.h"

namespace cleave {
namespace {

// These return what is wrong with a value, or nothing.

std::string CheckGiven(const std::string& text) { return text.empty() ? "it is empty" : ""; }

std::string CheckName(const std::string& text) {
  if (Printable(text) == text) return CheckGiven(text);
  return "'" + text + "' is not UTF-8 text without control characters";
}

std::string CheckText(const std::string& text) {
  return IsText(text) ? "" : "it is not UTF-8 text";
}

// A shell splits a list that is not in quotes.
std::string CheckBrackets(const std::string& text) {
  if (text.find('[') == std::string::npos || text.find(']') != std::string::npos) return "";
  return "'" + text + "' has no closing bracket; put the whole of KEY=[A, B] in quotes";
}

std::string CheckAddress(const std::string& address) {
  const size_t colon = address.rfind(':');
  unsigned port = 0;
  const bool valid = colon != std::string::npos && colon > 0 &&
                     address.find('/') == std::string::npos &&
                     absl::SimpleAtoi(address.substr(colon + 1), &port) && port <= 65535;
  return valid ? "" : "'" + address + "' is not HOST:PORT";
}

CLI::IsMember OneOf(const std::vector<std::string_view>& names) {
  return CLI::IsMember(std::vector<std::string>(names.begin(), names.end()));
}

constexpr char kLocalStore[] = "the store in CLEAVE_HOME";

class CommandLine {
 public:
  CommandLine() : app_("Cleave trains graph neural networks on one worker or many.", "cleave") {
    app_.set_version_flag("--version", absl::StrCat("cleave ", kVersion));
    app_.require_subcommand(0, 1);
    app_.get_formatter()->enable_footer_formatting(false);
    AddTrainingCommands();
    AddSweepCommand();
    AddModelCommands();
    AddLinkCommands();
    AddJobCommands();
    AddInitCommand();
    AddDatasetCommands();
    AddUpkeepCommands();
    AddLayoutCommands();
    AddStudyCommand();
    AddServerCommands();
    app_.footer(
        "Examples:\n"
        "  cleave train examples/quickstart.yaml\n"
        "  cleave train --help\n\n"
        "Exit status: 0 done, 1 the job or the server failed, 2 the input is wrong.");
  }

  absl::StatusOr<Request> Parse(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return Request{.exit_status = app_.exit(error)};
      const auto chosen = app_.get_subcommands();
      return absl::InvalidArgumentError(
          absl::StrCat(absl::StripPrefix(error.what(), "cleave: "), "; see 'cleave ",
                       chosen.empty() ? "" : chosen[0]->get_name() + " ", "--help'"));
    }
    if (command_ != nullptr) return Request{command_, arguments_, json_};
    std::cerr << app_.help();
    return Request{.exit_status = kWrongInput};
  }

 private:
  CLI::App& Add(const char* name, Command command, const char* summary, const char* examples) {
    CLI::App& app = *app_.add_subcommand(name, summary)->group("Commands");
    app.footer(absl::StrCat("Examples:\n", examples));
    if (command == nullptr) return app;
    app.callback([this, command] { command_ = command; });
    app.add_flag("--json", json_, "Print one JSON value on standard output");
    return app;
  }

  CLI::App& AddClient(const char* name, Command command, const char* summary, const char* examples,
                      const char* without_server = "127.0.0.1:7420") {
    CLI::App& app = Add(name, command, summary, examples);
    app.add_option("--server", arguments_.server,
                   absl::StrCat("The coordinator; by default CLEAVE_SERVER, else ", without_server))
        ->option_text("HOST:PORT")
        ->check(CheckAddress);
    AddSecurityFlags(app, /*serves=*/false);
    // CLI11 would pass over a malformed variable in silence, and the job would run elsewhere.
    app.parse_complete_callback([this] {
      const char* server = std::getenv("CLEAVE_SERVER");
      if (!arguments_.server.empty() || server == nullptr || *server == '\0') return;
      arguments_.server = server;
      const std::string wrong = CheckAddress(server);
      if (!wrong.empty()) throw CLI::ValidationError("CLEAVE_SERVER", wrong);
    });
    return app;
  }

  void AddSecurityFlags(CLI::App& app, bool serves) {
    for (const SecurityFlag& flag : kSecurityFlags) {
      if (flag.only_for_servers && !serves) continue;
      app.add_option(flag.name, arguments_.security.*flag.field, flag.help)
          ->envname(flag.variable)
          ->group("Security");
    }
  }

  void AddJobFile(CLI::App& app) {
    app.add_option("JOB", arguments_.job_file, "The job file, in YAML")->required()->type_name("");
    AddOverrides(app);
  }

  void AddOverrides(CLI::App& app) {
    app.add_option("--set", arguments_.overrides, "Override a dotted key with a YAML value")
        ->option_text("KEY=VALUE")
        ->allow_extra_args(false);
  }

  CLI::App& AddJobId(CLI::App& app) {
    app.add_option("ID", arguments_.job_id, "The id that 'submit' printed")
        ->required()
        ->type_name("")
        ->check(CheckName);
    return app;
  }

  void AddOut(CLI::App& app) {
    app.add_option("--out", arguments_.out, "The folder for the results; by default results/ID")
        ->option_text("DIR")
        ->check(CheckGiven);
  }

  void AddWorkerFlags(CLI::App& app) {
    app.add_option("--threads", arguments_.workers.threads,
                   "CPU threads for each worker started; by default they share the cores")
        ->option_text("N")
        ->check(CLI::Range(0, 4096));
    app.add_option(
           "--device", arguments_.workers.devices,
           "auto, cpu, cuda[:N] or sycl[:N]; a list such as cuda:0,cpu is dealt out in turn")
        ->option_text("D")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CheckDevice);
    AddModulePath(app, "A folder in which those workers look for PyTorch modules first");
    app.add_option("--python", arguments_.workers.python.program,
                   "The Python in which they run modules; by default CLEAVE_PYTHON")
        ->option_text("PROGRAM")
        ->check(CheckGiven);
  }

  void AddModulePath(CLI::App& app, const char* help) {
    app.add_option("--module-path", arguments_.workers.python.module_paths, help)
        ->option_text("DIR")
        ->allow_extra_args(false)
        ->check(CLI::ExistingDirectory);
  }

  void AddListModules(CLI::App& app) {
    app.add_flag("--list-modules", arguments_.list_modules,
                 "Only print the modules that would be imported, and the job's folders for them");
  }

  void AddTrainingCommands() {
    CLI::App& train =
        AddClient("train", TrainCommand, "Run a job to its end and save the results",
                  "  cleave train examples/quickstart.yaml\n"
                  "  cleave train job.yaml --set model.type=gcn --set parallel.workers=4 --out gcn",
                  "private daemons");
    AddJobFile(train);
    AddJobName(train, "A name for the job, in place of its file's key 'name'");
    AddOut(train);
    AddWorkerFlags(train);
    AddListModules(train);
    CLI::App& submit =
        AddClient("submit", SubmitCommand, "Queue a job on a server and print its id",
                  "  cleave watch $(cleave submit job.yaml --set train.seed=1)");
    AddJobFile(submit);
    AddJobName(submit, "A name for the job, in place of its file's key 'name'");
    AddRequestId(submit);
    AddListModules(submit);
  }

  void AddJobName(CLI::App& app, const char* help) {
    app.add_option("--name", arguments_.name, help)->option_text("NAME")->check(CheckName);
  }

  void AddSweepCommand() {
    CLI::App& app = AddClient(
        "sweep", SweepCommand, "Run a job with several settings, and rank them by validation",
        "  cleave sweep job.yaml --vary 'model.hidden=[64, 128]' --vary 'train.lr=[0.01, 0.001]'\n"
        "  cleave sweep job.yaml --vary 'model.type=[sage, gcn]' --seeds 3\n"
        "  cleave sweep job.yaml --average 'split=[split0, split1, split2]'",
        "private daemons");
    SweepArguments& sweep = arguments_.sweep;
    const auto add_lists = [&app](const char* name, auto& lists, const char* help) {
      app.add_option(name, lists, help)
          ->option_text("KEY=[A, B]")
          ->allow_extra_args(false)
          ->check(CheckBrackets);
    };
    AddJobFile(app);
    add_lists("--vary", sweep.vary, "A dotted key and its values; every combination is ranked");
    add_lists("--average", sweep.average, "The same, for a key to average over, such as split");
    app.add_option("--seeds", sweep.seeds,
                   "Run each with N seeds, from train.seed up; by default 1")
        ->option_text("N")
        ->check(CLI::Range(1, std::numeric_limits<int>::max()));
    AddJobName(app, "What the jobs' names begin with; by default the job's name, or its file's");
    app.add_option("--out", arguments_.out,
                   "The folder for the table, its page and the best job.yaml; by default sweep")
        ->option_text("DIR")
        ->check(CheckGiven);
    app.add_option("--workers", sweep.workers,
                   "How many workers to start; by default one for each core, or for each GPU")
        ->option_text("N")
        ->check(CLI::Range(1, kMaxLocalWorkers));
    AddWorkerFlags(app);
    AddListModules(app);
  }

  CLI::Option* AddRequestId(CLI::App& app) {
    return app
        .add_option("--request-id", arguments_.request_id,
                    "Submitting again with the same text returns the same job")
        ->option_text("TEXT")
        ->check(CheckName);
  }

  void AddTrainedModel(CLI::App& app) {
    app.add_option("--model", arguments_.model,
                   "A job's results folder or id, or a safetensors file of PyG's weights")
        ->required()
        ->option_text("MODEL")
        ->check(CheckGiven);
    app.add_option("--dataset", arguments_.path, "A dataset's folder or name; by default the job's")
        ->option_text("DATASET")
        ->check(CheckGiven);
    AddOverrides(app);
    AddWorkerFlags(app);
    AddListModules(app);
  }

  void AddChanges(CLI::App& app) {
    app.add_option("--with", arguments_.predict.changes,
                   "Answer as if this folder of changes had been appended, and store nothing")
        ->option_text("CHANGES")
        ->check(CheckGiven);
  }

  void AddModelCommands() {
    CLI::App& infer =
        AddClient("infer", InferCommand, "Save a prediction and an embedding for every vertex",
                  "  cleave infer --model results --dataset data/newer --out inferred\n"
                  "  cleave infer --model sage.safetensors --dataset cora --set parallel.workers=4",
                  "private daemons");
    AddTrainedModel(infer);
    AddOut(infer);
    AddRequestId(infer)->needs(
        infer.add_flag("--detach", arguments_.detach, "Queue the job on a server and print its id")
            ->excludes("--out"));
    CLI::App& predict =
        AddClient("predict", PredictCommand, "Predict a few vertices or edges, by their ids",
                  "  cleave predict --model results 17 42\n"
                  "  cleave predict --model results --with changes/new-customer ann\n"
                  "  cleave predict --model ID --server HOST:PORT --json -- -odd-id",
                  "private daemons");
    AddTrainedModel(predict);
    AddChanges(predict);
    predict
        .add_option("--at", arguments_.predict.times,
                    "For a temporal model: the time to predict at. Give one, or one for each id")
        ->option_text("TIME")
        ->allow_extra_args(false);
    predict.add_option("--type", arguments_.predict.type, "The ids' vertex type, for a link model")
        ->option_text("NAME")
        ->check(CheckName);
    predict.add_option("IDS", arguments_.ids, "Up to 1024 ids, or for edges pairs: SRC DST...")
        ->required()
        ->type_name("");
  }

  void AddLinkFlags(CLI::App& app) {
    AddTrainedModel(app);
    app.get_option("--model")->description("The results folder or the id of a link prediction job");
    AddChanges(app);
    app.add_option("--type", arguments_.link.type, "The edge type, if there are several")
        ->option_text("NAME")
        ->check(CheckText);
    app.add_option("--from", arguments_.link.from,
                   "Its sources' type, if its name does not settle that")
        ->option_text("NAME")
        ->check(CheckText);
    app.add_option("--out", arguments_.out, "A .csv, .tsv or .parquet file of src, dst and score")
        ->option_text("FILE")
        ->check(CheckGiven);
  }

  void AddLinkCommands() {
    CLI::App& score =
        AddClient("score", ScoreCommand, "Score pairs of vertices as links",
                  "  cleave score --model results pairs.csv --out scores.csv", "private daemons");
    AddLinkFlags(score);
    score.add_option("PAIRS", arguments_.link.pairs, "A table of src, dst and optionally type")
        ->required()
        ->type_name("")
        ->check(CheckGiven);
    CLI::App& recommend =
        AddClient("recommend", RecommendCommand, "List vertices' likeliest new links",
                  "  cleave recommend --model results --type bought --top 5 ann bob\n"
                  "  cleave recommend --model results --all --top 20 --out top.parquet",
                  "private daemons");
    AddLinkFlags(recommend);
    recommend.add_option("--top", arguments_.link.top, "How many for each; by default 10")
        ->option_text("K")
        ->check(CLI::Range(1, std::numeric_limits<int32_t>::max()));
    recommend.add_flag("--with-known", arguments_.link.with_known,
                       "Leave out only removed vertices");
    recommend.add_option("IDS", arguments_.ids, "The sources")->type_name("");
    recommend.add_flag("--all", arguments_.link.all, "For every source, as a job on the workers")
        ->excludes("IDS", "--with");
    AddRequestId(recommend)->needs(
        recommend
            .add_flag("--detach", arguments_.detach, "Queue that job on a server and print its id")
            ->needs("--all")
            ->excludes("--out"));
  }

  void AddJobCommands() {
    AddClient("workers", WorkersCommand, "List a server's workers, and their devices and speeds",
              "  cleave workers --json");
    AddClient("jobs", JobsCommand, "List a server's jobs", "  cleave jobs --json");
    AddJobId(AddClient("status", StatusCommand, "Show one job", "  cleave status ID --json"));
    AddJobId(AddClient("watch", WatchCommand, "Follow a job to its end; exits 0 if it succeeds",
                       "  cleave watch ID && cleave download ID"));
    AddJobId(
        AddClient("cancel", CancelCommand, "Cancel a queued or running job", "  cleave cancel ID"));
    CLI::App& resume = AddJobId(
        AddClient("resume", ResumeCommand, "Continue a cancelled or failed job from its checkpoint",
                  "  cleave resume ID && cleave watch ID\n"
                  "  cleave resume ID --out my-results    # a job that ran without a server"));
    AddOut(resume);
    AddWorkerFlags(resume);
    CLI::App& download = AddJobId(AddClient("download", DownloadCommand,
                                            "Save a job's results, or a stopped job's best model",
                                            "  cleave download ID --out my-results"));
    AddOut(download);
    AddModulePath(download, "A folder that has the job's modules, to record in job.yaml");
  }

  void AddInitCommand() {
    CLI::App& init = Add("init", InitCommand, "Write a dataset.yaml for a folder of related tables",
                         "  cleave init exports\n  cleave init exports --out -");
    init.add_option("FOLDER", arguments_.path, "A folder of CSV, TSV or Parquet files")
        ->required()
        ->type_name("")
        ->check(CheckGiven);
    init.add_option("--out", arguments_.out,
                    "A new file, or - for standard output; by default FOLDER/dataset.yaml")
        ->option_text("FILE")
        ->check(CheckGiven);
  }

  void AddDatasetCommands() {
    CLI::App& import = AddClient("import", ImportCommand, "Store a dataset under a name",
                                 "  cleave import data/cora --name cora\n"
                                 "  cleave import products.zip --undirected --name products\n"
                                 "  cleave train job.yaml --set dataset=cora",
                                 kLocalStore);
    import
        .add_option("PATH", arguments_.path,
                    "A dataset's folder, its dataset.yaml, or a graph in another format")
        ->required()
        ->type_name("")
        ->check(CheckGiven);
    import
        .add_option("--memory", arguments_.memory,
                    "The most that the store may hold meanwhile, such as 512MiB")
        ->type_name("SIZE")
        ->check(CheckGiven);
    import
        .add_option(
            "--name", arguments_.name,
            "Its name; one that exists gets a new version. By default, one made from the path")
        ->option_text("NAME")
        ->check(CheckName);
    import
        .add_option("--format", arguments_.format,
                    "ogb, dgl, graphbolt, snap, mtx or metis, if the path does not tell")
        ->option_text("F")
        ->check(CheckGiven);
    import.add_flag("--undirected", arguments_.undirected, "Add each missing reverse edge");
    import.add_flag("--again", arguments_.again, "Make a new version even of the very same rows")
        ->needs("--name");
    CLI::App& append =
        AddClient("append", AppendCommand, "Change a stored dataset, as a new version",
                  "  cleave append shop changes/monday", kLocalStore);
    append.add_option("NAME", arguments_.name, "The dataset")
        ->required()
        ->type_name("")
        ->check(CheckName);
    append.add_option("PATH", arguments_.path, "A folder of changes, or its dataset.yaml")
        ->required()
        ->type_name("")
        ->check(CheckGiven);
    append.add_flag("--again", arguments_.again, "Append even changes that have been appended");
    AddClient("datasets", DatasetsCommand, "List the stored datasets", "  cleave datasets --json",
              kLocalStore);
    CLI::App& remove = AddClient("delete", DeleteCommand, "Free a dataset, or a job that has ended",
                                 "  cleave delete cora\n  cleave delete --job ID", kLocalStore);
    remove.add_option("NAME", arguments_.name, "A dataset; all its versions go")
        ->type_name("")
        ->check(CheckName);
    remove.add_option("--job", arguments_.job_id, "A job; its results and checkpoint go")
        ->option_text("ID")
        ->check(CheckName);
  }

  void AddUpkeepCommands() {
    AddClient("compact", CompactCommand, "Merge a dataset's appends, and free unused versions",
              "  cleave compact shop\n  cleave compact", kLocalStore)
        .add_option("NAME", arguments_.name,
                    "A dataset; by default all, and the results of jobs that are not on record")
        ->type_name("")
        ->check(CheckName);
    AddClient("backup", BackupCommand, "Copy a running server's datasets, jobs and results",
              "  cleave backup backups/monday", kLocalStore)
        .add_option("DIR", arguments_.path, "A new or empty folder")
        ->required()
        ->type_name("")
        ->check(CheckGiven);
    CLI::App& restore = Add("restore", RestoreCommand, "Make a server's folders from a backup",
                            "  cleave restore backups/monday --data restored\n"
                            "  cleave up --data restored");
    restore.add_option("DIR", arguments_.path, "The backup")
        ->required()
        ->type_name("")
        ->check(CheckGiven);
    restore.add_option("--data", arguments_.data, "A new or empty folder")
        ->required()
        ->option_text("NEW")
        ->check(CheckGiven);
  }

  void AddModel(CLI::App& app) {
    app.add_option("--model", arguments_.model, "For embedpart: the folder of a job's results")
        ->option_text("DIR")
        ->check(CheckGiven);
  }

  void AddLayoutFlags(CLI::App& app, const std::string& methods, const char* columns) {
    app.add_option("DATASET", arguments_.path, "A dataset's folder or dataset.yaml, or its name")
        ->required()
        ->type_name("")
        ->check(CheckGiven);
    app.add_option("--method", arguments_.method, methods)->option_text("M")->check(CheckGiven);
    app.add_option("--out", arguments_.out,
                   absl::StrCat("A .csv, .tsv or .parquet file of ", columns))
        ->option_text("FILE")
        ->check(CheckGiven);
    app.add_option("--memory", arguments_.memory,
                   "The most that each daemon may hold, such as 512MiB")
        ->option_text("SIZE")
        ->check(CheckGiven);
    AddModel(app);
    AddWorkerFlags(app);
  }

  void AddLayoutCommands() {
    CLI::App& partition = AddClient(
        "partition", PartitionCommand, "Divide a graph into parts, and report their quality",
        "  cleave partition data/cora --method multilevel --parts 4 --out parts.csv\n"
        "  cleave partition data/cora --edges --method hdrf --parts 4\n"
        "  cleave partition data/cora --method embedpart --model results --parts 4",
        "private daemons");
    AddLayoutFlags(
        partition,
        absl::StrJoin(Partitioners(), ", ") + "; by default multilevel, or hdrf with --edges",
        "id and part");
    partition.add_option("--parts", arguments_.parts, "How many")
        ->required()
        ->option_text("K")
        ->check(CLI::Range(1, kMaxWorkers));
    partition.add_flag("--edges", arguments_.edges,
                       "Assign edges, by hash, dbh, hdrf or hep; the file has src, dst and part");
    partition
        .add_option("--balance", arguments_.balance,
                    "What parts have even shares of: vertices (default), train or edges")
        ->option_text("B")
        ->check(OneOf(Balances()));
    partition
        .add_option("--job", arguments_.job_file,
                    "For presample and bytegnn: the job whose sampling to prepare for")
        ->option_text("JOB.yaml")
        ->check(CheckGiven);
    AddLayoutFlags(
        AddClient("reorder", ReorderCommand, "Order a graph's vertices, and report the gaps",
                  "  cleave reorder data/cora --method rabbit --out order.csv", "private daemons"),
        absl::StrJoin(Orders(), ", ") + "; by default rabbit", "id and position");
  }

  void AddStudyCommand() {
    CLI::App& app = AddClient(
        "study", StudyCommand, "Time a job's steps on several layouts, and recommend one",
        "  cleave study examples/quickstart.yaml\n"
        "  cleave study job.yaml --partitioners metis,presample --orders native --workers 2,4",
        "private daemons");
    StudyArguments& study = arguments_.study;
    const auto add_list = [&app](const char* name, auto& values, const char* help) {
      return app.add_option(name, values, help)
          ->option_text("A,B")
          ->delimiter(',')
          ->allow_extra_args(false);
    };
    AddJobFile(app);
    add_list("--partitioners", study.partitioners, "By default ldg, multilevel and presample")
        ->check(OneOf(Partitioners()));
    add_list("--orders", study.orders, "By default native and rabbit")->check(OneOf(Orders()));
    add_list("--samplers", study.samplers, "By default the job's");
    add_list("--workers", study.workers, "Counts; by default the job's, and 2 if that is 1")
        ->check(CLI::Range(1, kMaxWorkers));
    app.add_option("--steps", study.steps, "How many to time in each trial; by default 10")
        ->option_text("N")
        ->check(CLI::Range(1, 900));
    app.add_option("--out", arguments_.out,
                   "The folder for study.json and study.html; by default study")
        ->option_text("DIR")
        ->check(CheckGiven);
    AddModel(app);
    AddWorkerFlags(app);
  }

  void AddServerCommands() {
    CLI::App& up = Add("up", UpCommand, "Run a whole cluster on this machine until Ctrl-C",
                       "  cleave up --workers 2\n"
                       "  cleave submit examples/quickstart.yaml    # in another terminal");
    up.add_option("--workers", arguments_.workers.count, "How many workers to start; by default 1")
        ->option_text("N")
        ->check(CLI::Range(0, kMaxLocalWorkers));
    up.add_option("--listen", arguments_.listen,
                  "The coordinator's address; by default 127.0.0.1:7420. Port 0 takes a free one")
        ->option_text("HOST:PORT")
        ->check(CheckAddress);
    up.add_option("--data", arguments_.data, "Where jobs and datasets lie; by default CLEAVE_HOME")
        ->option_text("DIR")
        ->check(CheckGiven);
    up.add_flag("--separate-samplers", arguments_.workers.separate_samplers,
                "Run each sampler in a process of its own");
    up.add_flag("--private", arguments_.is_private,
                "Serve one program: add workers as its jobs need them, and end with standard input")
        ->excludes("--listen", "--data");
    AddWorkerFlags(up);
    up.add_option("--allow-module", arguments_.workers.python.allowed_modules,
                  "A Python package, or one MODULE:NAME, that jobs may use; by default none")
        ->option_text("A,B")
        ->delimiter(',')
        ->allow_extra_args(false);
    // Only for the Python client.
    up.add_flag("--gated", arguments_.gated)->needs("--private")->group("");
    AddSecurityFlags(up, /*serves=*/true);
    up.add_flag("--insecure", arguments_.insecure, "Listen beyond loopback without TLS and a token")
        ->group("Security");
    // Here for its help and its errors: main hands a known role to that daemon's own parser.
    Add("serve", nullptr, "Run one daemon; 'cleave serve ROLE --help' lists its flags",
        "  cleave serve coordinator\n"
        "  cleave serve store --data /var/lib/cleave/store\n"
        "  cleave serve worker --with-sampler --device cuda:0")
        .add_option("ROLE", "The daemon to run")
        ->required()
        ->check(CLI::IsMember(std::vector<std::string>(kRoles.begin(), kRoles.end())));
  }

  CLI::App app_;
  Arguments arguments_;
  bool json_ = false;
  Command command_ = nullptr;
};

}  // namespace

absl::StatusOr<Request> ParseCommandLine(int argc, char** argv) {
  return CommandLine().Parse(argc, argv);
}

}  // namespace cleave
