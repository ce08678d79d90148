#pragma once

// The client's side of a read that all shards of the store serve at once. shard.proto has the
// protocol. Each shard sends a lane of it, and they are merged back into one stream.

#include <google/protobuf/message.h>
#include <grpcpp/channel.h>

#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "absl/functional/function_ref.h"

namespace cleave {

// Blocks, is cancelled and throws as StoreClient does. Thread-safe.
class ShardReader {
 public:
  // `first` leads to shard 0, which errors call `name`.
  ShardReader(std::shared_ptr<grpc::Channel> first, std::string name, std::stop_token stop)
      : first_(std::move(first)), name_(std::move(name)), stop_(std::move(stop)) {}

  // Gives `take` the responses to a request of GraphStoreService, in order. False, and nothing has
  // been read, if the store does not divide this read.
  bool Read(const google::protobuf::Message& request,
            absl::FunctionRef<void(google::protobuf::Message&)> take);

 private:
  class LaneStream;

  std::shared_ptr<grpc::Channel> ChannelTo(int shard, const std::string& address);

  const std::shared_ptr<grpc::Channel> first_;
  const std::string name_;
  const std::stop_token stop_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<grpc::Channel>> others_;  // By address.
};

}  // namespace cleave
