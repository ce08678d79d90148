#pragma once

#include <memory>
#include <stop_token>

#include "cleave/v1/assignment.pb.h"
#include "worker/tasks/labels.h"
#include "worker/tasks/task.h"

namespace cleave {

// The task of a job that trains. Every worker must call it, and the references must outlive it.
std::unique_ptr<Task> MakeTask(const v1::Assignment& assignment, Device& device,
                               Collectives& collectives, const Labels& labels,
                               const std::stop_token& stop);

}  // namespace cleave
