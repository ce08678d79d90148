#include "common/rpc/shard_reader.h"

#include <list>
#include <optional>

#include "cleave/v1/shard.grpc.pb.h"
#include "common/graph/waiting.h"
#include "common/rpc/attempt_calls.h"
#include "common/rpc/bytes.h"
#include "common/rpc/dial.h"

namespace cleave {
namespace {

// While one lane is read, the others fill their windows. That is all the concurrency there is, and
// all the memory that it takes.
constexpr int kLaneWindowBytes = 2 * kChunkBytes;

// Puts the request in its field of `read`. False if there is none for its type.
bool AsGraphRead(const google::protobuf::Message& request, v1::GraphRead& read) {
  const google::protobuf::Descriptor& fields = *v1::GraphRead::descriptor();
  for (int index = 0; index < fields.field_count(); ++index) {
    if (fields.field(index)->message_type() != request.GetDescriptor()) continue;
    v1::GraphRead::GetReflection()->MutableMessage(&read, fields.field(index))->CopyFrom(request);
    return true;
  }
  return false;
}

// A response has the same field number as its request.
google::protobuf::Message& ResponseIn(v1::ReadLaneResponse& message, const v1::GraphRead& read) {
  const int number = read.request_case();
  if (message.response_case() != number) throw std::runtime_error("a shard answered another read");
  return *v1::ReadLaneResponse::GetReflection()->MutableMessage(
      &message, v1::ReadLaneResponse::descriptor()->FindFieldByNumber(number));
}

}  // namespace

// One lane. If its shard fails, the next of its servers goes on from the same message.
class ShardReader::LaneStream {
 public:
  // All lanes share `request`, whose view may be large.
  LaneStream(ShardReader& owner, v1::ReadLaneRequest& request, int lane,
             const v1::LaneServers& servers)
      : owner_(owner), request_(request), lane_(lane), servers_(servers) {
    if (servers.servers().empty()) throw std::runtime_error("no shard serves a part of the read");
    Start();
  }

  // Passes on the responses of its next turn. False if the lane has ended.
  bool TakeTurn(v1::ReadLaneResponse& message,
                absl::FunctionRef<void(google::protobuf::Message&)> take) {
    while (Next(message)) {
      if (message.response_case() == v1::ReadLaneResponse::RESPONSE_NOT_SET) return true;
      take(ResponseIn(message, request_.read()));
    }
    return false;
  }

 private:
  bool Next(v1::ReadLaneResponse& message) {
    while (!reader_->Read(&message)) {
      const grpc::Status status = reader_->Finish();
      if (status.ok()) return false;
      if (server_ + 1 == servers_.servers_size() || owner_.stop_.stop_requested()) Throw(status);
      ++server_;
      Start();
    }
    ++received_;
    return true;
  }

  void Start() {
    const v1::ShardAddress& server = servers_.servers(server_);
    request_.set_shard(server.shard());
    request_.set_lane(lane_);
    request_.set_skip(received_);
    reader_.reset();
    call_.emplace(owner_.stop_);
    stub_ = v1::ShardService::NewStub(owner_.ChannelTo(server.shard(), server.address()));
    reader_ = stub_->ReadLane(call_->context(), request_);
  }

  void Throw(const grpc::Status& status) const {
    const std::string name = "store shard " + std::to_string(servers_.servers(server_).shard());
    // Another shard has taken its address, so it is away.
    if (status.error_code() == grpc::FAILED_PRECONDITION) {
      throw Aborted(name + ": " + status.error_message());
    }
    ThrowIfFailed(status, name);
  }

  ShardReader& owner_;
  v1::ReadLaneRequest& request_;
  const int lane_;
  const v1::LaneServers& servers_;
  int server_ = 0;
  int64_t received_ = 0;
  std::unique_ptr<v1::ShardService::Stub> stub_;
  std::optional<StoppableCall> call_;
  std::unique_ptr<grpc::ClientReader<v1::ReadLaneResponse>> reader_;
};

bool ShardReader::Read(const google::protobuf::Message& request,
                       absl::FunctionRef<void(google::protobuf::Message&)> take) {
  v1::OpenReadRequest open;
  if (!AsGraphRead(request, *open.mutable_read())) return false;
  v1::ShardService::Stub first(first_);
  StoppableCall call(stop_);
  const auto holding = first.OpenRead(call.context());
  v1::OpenReadResponse opened;
  if (!holding->Write(open) || !holding->Read(&opened) || opened.lanes().empty()) {
    ThrowIfFailed(holding->Finish(), name_);
    return false;
  }

  v1::ReadLaneRequest of_lanes;
  *of_lanes.mutable_read() = open.read();
  of_lanes.mutable_view()->Swap(opened.mutable_view());
  of_lanes.set_lanes(opened.lanes_size());
  std::list<LaneStream> lanes;
  for (int lane = 0; lane < opened.lanes_size(); ++lane) {
    lanes.emplace_back(*this, of_lanes, lane, opened.lanes(lane));
  }
  size_t ended = 0;
  for (v1::ReadLaneResponse message; ended == 0;) {
    for (LaneStream& lane : lanes) ended += lane.TakeTurn(message, take) ? 0 : 1;
  }
  if (ended != lanes.size()) throw std::runtime_error("the store's shards disagree about a read");
  // Everything has been read, so the outcome of this call no longer matters.
  holding->WritesDone();
  holding->Finish();
  return true;
}

std::shared_ptr<grpc::Channel> ShardReader::ChannelTo(int shard, const std::string& address) {
  if (shard == 0) return first_;
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<grpc::Channel>& channel = others_[address];
  if (channel == nullptr) channel = Connect(address, {.window_bytes = kLaneWindowBytes});
  return channel;
}

}  // namespace cleave
