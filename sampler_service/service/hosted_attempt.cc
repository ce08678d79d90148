#include "sampler_service/service/hosted_attempt.h"

#include "common/rpc/attempt_calls.h"
#include "common/rpc/bytes.h"
#include "common/rpc/channel.h"

namespace cleave {
namespace {

const v1::Peer& SamplerOfPart(const v1::Assignment& assignment, int part) {
  const int parts = assignment.layout().parts();
  return assignment.samplers(assignment.rank() / parts * parts + part);
}

}  // namespace

HostedAttempt::HostedAttempt(const v1::Assignment& assignment, const JobPlan& job,
                             const Processor& processor, GraphPartCache& parts,
                             SamplerMetrics metrics, const std::stop_token& stop)
    : HostedAttempt(assignment, job, JobSampling(assignment, job, stop),
                    processor.WithThreadsUpTo(ThreadsOf(assignment).sampling()), parts, metrics,
                    stop) {}

HostedAttempt::HostedAttempt(const v1::Assignment& assignment, const JobPlan& job,
                             JobSampling&& sampling, const Processor& processor,
                             GraphPartCache& parts, SamplerMetrics metrics,
                             const std::stop_token& stop)
    : assignment_(assignment),
      job_(job),
      metrics_(metrics),
      graph_(
          parts.Get(assignment, sampling.Variant(), [&] { return sampling.LoadPart(processor); })),
      exchange_(graph_->parts(), std::bind_front(&HostedAttempt::Send, this)),
      sampler_(*graph_, exchange_, sampling.Options(), processor, BuildersFor(processor), stop) {
  for (int part = 0; part < graph_->parts(); ++part) {
    peers_.push_back(
        v1::SamplerService::NewStub(Connect(SamplerOfPart(assignment, part).address())));
  }
}

const Batch& HostedAttempt::NextTraining() {
  const Batch& batch = sampler_.NextTraining();
  if (!batch.more) metrics_.batches.Increment();
  metrics_.sampled_edges.Increment(static_cast<double>(batch.sampled_edges));
  return batch;
}

const Batch& HostedAttempt::NextChunk(BatchKind kind) { return sampler_.NextChunk(kind); }

Batch HostedAttempt::Evaluation(BatchKind kind) { return sampler_.Evaluation(kind); }

void HostedAttempt::BuildHalo(std::span<const int32_t> vertices, Batch& batch) {
  sampler_.BuildHalo(vertices, batch);
}

void HostedAttempt::Receive(const v1::SendFrontierRequest& request) {
  std::vector<int32_t> rows;
  ThrowIfFailed(AppendBytes(request.rows(), rows));
  const int from = request.from_part();
  // A temporal frontier has cut-offs among its rows. It is checked once it is whole, as edges are.
  const bool only_rows = !job_.sampling.temporal && request.layer() != FrontierKey::kTargetEdges;
  const auto is_own = [this](int32_t row) { return row >= 0 && row < graph_->rows.size(); };
  if (from < 0 || from >= graph_->parts() || from == graph_->part ||
      (only_rows && !std::ranges::all_of(rows, is_own))) {
    throw std::invalid_argument("a frontier names a part or a row that this sampler does not know");
  }
  exchange_.Receive({static_cast<BatchKind>(request.kind()), request.step(), request.layer()}, from,
                    rows, request.more());
}

void HostedAttempt::Claim(v1::BatchKind kind) {
  if (kind == v1::BATCH_KIND_UNSPECIFIED || !v1::BatchKind_IsValid(kind) ||
      claimed_[kind].test_and_set()) {
    throw std::invalid_argument("each kind of batch can be streamed once in an attempt");
  }
}

void HostedAttempt::Send(const FrontierKey& key, const FrontierExchange::RowsByPart& wanted,
                         const std::stop_token& stop) {
  v1::SendFrontierRequest request;
  *request.mutable_attempt() = assignment_.attempt();
  request.set_kind(static_cast<v1::BatchKind>(key.kind));
  request.set_step(key.batch);
  request.set_layer(key.layer);
  request.set_from_part(graph_->part);
  // Each starts with the part after its own, so that they do not all call the same peer at once.
  for (int distance = 1; distance < graph_->parts(); ++distance) {
    const int part = (graph_->part + distance) % graph_->parts();
    const std::string_view rows = AsBytes(wanted[part]);
    size_t chunk = 0;
    do {
      request.set_rows(ChunkOf(rows, chunk));
      request.set_more(++chunk < ChunkCount(rows));
      StoppableCall call(stop);
      SetDeadline(*call.context());
      v1::SendFrontierResponse response;
      ThrowIfFailed(peers_[part]->SendFrontier(call.context(), request, &response),
                    SamplerOfPart(assignment_, part).name());
    } while (request.more());
  }
}

}  // namespace cleave
