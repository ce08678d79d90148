// Trains on a stored dataset: train HOST:PORT DATASET

#include <cleave/client.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: train HOST:PORT DATASET\n";
    return 2;
  }
  const cleave::Client client(argv[1]);
  cleave::v1::JobConfig config;
  config.mutable_dataset()->set_name(argv[2]);
  config.mutable_model()->set_layers(2);

  absl::StatusOr<cleave::v1::Job> job = client.SubmitJob(config);
  if (job.ok()) job = client.WatchJob(job->id(), [](const cleave::v1::Job&) {});
  if (!job.ok() || job->state() != cleave::v1::JOB_STATE_SUCCEEDED) {
    std::cerr << (job.ok() ? job->error() : job.status().message()) << '\n';
    return 1;
  }
  std::cout << "test accuracy " << job->progress().test_accuracy() << '\n';
}
