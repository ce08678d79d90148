#pragma once

// What every call of a Client goes through. It is private to the client library, and not installed.

#include <grpcpp/grpcpp.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "client/client.h"
#include "client/upload_watchdog.h"
#include "common/rpc/dial.h"
#include "common/status.h"

namespace cleave {

// A call's context that cancels the call once `stop` is requested. It sets no deadline: streams
// last as long as their work, and keepalive pings find a dead server.
class StoppableContext : public grpc::ClientContext {
 public:
  explicit StoppableContext(const std::stop_token& stop) : cancel_(stop, [this] { TryCancel(); }) {}

 private:
  std::stop_callback<std::function<void()>> cancel_;
};

// The channel to one coordinator. It checks that the two ends' versions work together, and turns
// gRPC's errors into messages that tell the user what to do. Thread-safe.
class Client::Connection {
 public:
  // Does not wait for the server, which is first dialled by a call.
  explicit Connection(const std::string& address);

  // This and MakeUploadStub first ask the server for its version, until one such check has passed.
  template <typename Stub>
  absl::StatusOr<Stub> MakeStub(const std::stop_token& stop) {
    CLEAVE_RETURN_IF_ERROR(CheckVersions(stop));
    return Stub(channel_);
  }

  // For a call that may send much: a connection of its own, whose pings tolerate a slow link. The
  // call has no deadline, so the caller must hold a watchdog from Watch while it runs.
  template <typename Stub>
  absl::StatusOr<Stub> MakeUploadStub(const std::stop_token& stop) {
    CLEAVE_RETURN_IF_ERROR(CheckVersions(stop));
    return Stub(Connect(address_, {.ping_timeout_ms = kSlowLinkPingTimeoutMs, .proxy = proxy_}));
  }
  UploadWatchdog Watch(grpc::ClientContext& upload) const { return {channel_, upload}; }

  // Makes a unary call, with a deadline.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Call(const std::stop_token& stop,
                                grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request) {
    CLEAVE_ASSIGN_OR_RETURN(Stub stub, MakeStub<Stub>(stop));
    StoppableContext context(stop);
    SetDeadline(context, kAnswerDeadline);
    Response response;
    CLEAVE_RETURN_IF_ERROR(Explain((stub.*method)(&context, request, &response)));
    return response;
  }

  // Joins the `entries` of every page of a listing.
  template <typename Entry, typename Stub, typename Request, typename Response>
  absl::StatusOr<std::vector<Entry>> List(
      const std::stop_token& stop,
      grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
      const google::protobuf::RepeatedPtrField<Entry>& (Response::*entries)() const) {
    std::vector<Entry> all;
    for (Request request;;) {
      CLEAVE_ASSIGN_OR_RETURN(const Response page, Call(stop, method, request));
      all.insert(all.end(), (page.*entries)().begin(), (page.*entries)().end());
      if (page.next_page_token().empty()) return all;
      request.set_page_token(page.next_page_token());
    }
  }

  // Reads a stream to its end, or to the sink's first error.
  template <typename Response>
  absl::Status Drain(grpc::ClientContext& context, grpc::ClientReader<Response>& stream,
                     const Sink<Response>& sink) {
    absl::Status consumed;
    Response response;
    while (consumed.ok() && stream.Read(&response)) {
      answered_ = true;
      ++messages_;
      consumed = sink(response);
    }
    if (!consumed.ok()) context.TryCancel();
    consumed.Update(Explain(stream.Finish()));
    return consumed;
  }

  // Converts a call's status, telling a server that is out of reach from one that answers with an
  // error.
  absl::Status Explain(const grpc::Status& status);

  // Whether the server has ever answered, if only with an error.
  bool has_answered() const { return answered_; }
  // How many streamed messages have come. If it grows between two failures, the server was back.
  int64_t messages() const { return messages_; }

 private:
  // An answer may be megabytes, and the link slow. Pings find a frozen server long before this.
  static constexpr std::chrono::minutes kAnswerDeadline{10};

  absl::Status ExplainNoServer(const grpc::Status& status) const;
  std::string ServerVersion();
  absl::Status CheckVersions(const std::stop_token& stop);

  std::mutex mutex_;
  std::string server_version_;  // Empty until it is known to work.
  std::string address_;
  std::string proxy_;
  std::shared_ptr<grpc::Channel> channel_;
  std::atomic<bool> answered_ = false;
  std::atomic<int64_t> messages_ = 0;  // Streamed from the server.
};

}  // namespace cleave
