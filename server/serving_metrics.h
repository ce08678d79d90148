#pragma once

#include <prometheus/histogram.h>

#include <array>
#include <string>

#include "absl/status/status.h"
#include "common/rpc/metrics.h"

namespace cleave {

// The Prometheus metrics of predictions. They live as long as the registry, and are thread-safe.
struct ServingMetrics {
  // Those of one method. All its series exist from the start, so that its first call is a rise.
  class Method {
   public:
    Method(prometheus::Registry& registry, const std::string& name)
        : calls_(AddCounters(registry, "cleave_serving_calls_total",
                             "Calls that ask a model, by method and outcome.")),
          answered_(calls_.Add({{"method", name}, {"outcome", "answered"}})),
          refused_(calls_.Add({{"method", name}, {"outcome", "refused"}})),
          starved_(calls_.Add({{"method", name}, {"outcome", "starved"}})),
          failed_(calls_.Add({{"method", name}, {"outcome", "failed"}})),
          seconds_(prometheus::BuildHistogram()
                       .Name("cleave_serving_seconds")
                       .Help("How long the answered ones took.")
                       .Register(registry)
                       .Add({{"method", name}}, prometheus::Histogram::BucketBoundaries(
                                                    std::begin(kBounds), std::end(kBounds)))) {}

    void Count(const absl::Status& outcome, double seconds) {
      if (outcome.ok()) {
        answered_.Increment();
        seconds_.Observe(seconds);
      } else if (absl::IsInvalidArgument(outcome) || absl::IsNotFound(outcome) ||
                 absl::IsFailedPrecondition(outcome)) {
        refused_.Increment();
      } else {
        (absl::IsResourceExhausted(outcome) ? starved_ : failed_).Increment();
      }
    }

   private:
    static constexpr std::array kBounds = {0.001, 0.002, 0.003, 0.005, 0.01, 0.025, 0.05,
                                           0.1,   0.25,  0.5,   1.0,   2.5,  10.0,  60.0};

    prometheus::Family<prometheus::Counter>& calls_;
    prometheus::Counter& answered_;
    prometheus::Counter& refused_;
    prometheus::Counter& starved_;
    prometheus::Counter& failed_;
    prometheus::Histogram& seconds_;
  };

  explicit ServingMetrics(prometheus::Registry& registry)
      : predict(registry, "predict"),
        score(registry, "score"),
        recommend(registry, "recommend"),
        loads(AddCounters(registry, "cleave_serving_loads_total",
                          "Times that a worker was sent a model, to load it with its graph.")),
        stored_loads(loads.Add({{"graph", "stored"}})),
        changed_loads(loads.Add({{"graph", "changed"}})),
        failovers(AddCounter(registry, "cleave_serving_failovers_total",
                             "Times that a call was tried again after a worker failed it.")) {}

  Method predict;
  Method score;
  Method recommend;
  prometheus::Family<prometheus::Counter>& loads;
  prometheus::Counter& stored_loads;
  prometheus::Counter& changed_loads;
  prometheus::Counter& failovers;
};

}  // namespace cleave
