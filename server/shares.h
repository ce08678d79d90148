#pragma once

// How a job's work is divided between workers of unequal speed, and how a worker that hosts its
// sampler divides its threads between sampling and computing.
//
// Replicas take unequal shares of each batch. Parts become unequal through slices: the graph is cut
// into many more even pieces than there are parts, and a faster worker takes more of them.

#include <span>
#include <string>
#include <vector>

#include "server/attempt_plan.h"

namespace cleave {

struct Division {
  std::vector<int> slices;             // By part. Empty for one part.
  std::vector<double> replica_shares;  // Empty for one replica.
  std::vector<double> work;            // By rank: its share of a step.
  Skew skew;
};

// The division under which ranks of these speeds end a step as nearly together as whole slices
// allow.
Division Divide(std::span<const double> speeds, int parts);

// For people.
std::string DescribeShares(const AttemptPlan& plan, const Division& division);

// Whether the job's shares should follow its workers' speeds.
bool Adapts(const AttemptPlan& plan);

// Whether it has even shares only until one of its workers proves much slower than another.
bool MayComeToAdapt(const AttemptPlan& plan);

// For a plan that adapts: sets its speeds, from what the job has measured or else from a model of
// its step, and leaves out the workers that would slow it. Returns the seconds of a step then.
double ShareOut(AttemptPlan& plan, const v1::Dataset& dataset);

// Empty unless the rank's worker and sampler share CPU threads. With even shares it goes by nominal
// rates, so that a job that is run again has the same threads.
v1::ThreadPlan DivideThreads(const AttemptPlan& plan, size_t rank, const JobPlan& job);

}  // namespace cleave
