// NCCL, with the ways in which it fails:
//
// - A collective holds up its stream until every peer has sent its share. If its communicator is
//   aborted, it ends as though it had succeeded, and writes nothing. It still releases its peers,
//   with garbage if it had yet to send.
// - Making a communicator waits for every rank, and so does its first collective, which connects.
//   A blocking communicator waits inside the call. A non-blocking one returns ncclInProgress, and
//   queues nothing until ncclCommGetAsyncError has returned ncclSuccess.
// - Once a peer has closed its communicator, ncclCommGetAsyncError gives ncclRemoteError. A peer
//   that is killed or frozen causes no error, and nor does any under the fault "one-node".
// - An abort frees memory, so it returns only when every stream of its GPU is idle.

#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "tests/cuda_stand_in/machine.h"
#include "tests/cuda_stand_in/mailbox.h"

// What an ncclComm_t points to. It is never freed, so that a late use can be reported.
struct ncclComm {
  std::string id;
  int rank = 0;
  int size = 0;
  int gpu = 0;
  bool blocking = true;
  bool connected = false;
  bool aborted = false;
  std::map<int, int> sent = {};  // How many messages, by peer.
  std::map<int, int> received = {};
  // The rest of a call that is in progress, to be called until it returns true.
  std::function<bool(cleave::stand_in::Call&)> rest_of_call = nullptr;
};

namespace cleave::stand_in {
namespace {

// One rank's side of an operation: it sends `bytes` to some peers, and has a message from others.
struct Operation {
  std::string_view bytes;
  std::vector<int> destinations;
  std::vector<int> sources;
  std::function<void(int source, const std::string& message)> receive;
};

// What a thread has asked for since its outermost ncclGroupStart.
struct Group {
  int depth = 0;
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Operation> operations;
  std::vector<ncclComm_t> aborted;
};
thread_local Group open_group;

std::vector<int> AllRanks(const ncclComm& comm) {
  std::vector<int> ranks;
  while (std::ssize(ranks) < comm.size) ranks.push_back(static_cast<int>(ranks.size()));
  return ranks;
}

// A rank's stages are "joined", "connected" and "closed".
std::string StageName(const ncclComm& comm, const std::string& stage, int rank) {
  return comm.id + "-" + stage + "-" + std::to_string(rank);
}

int64_t RanksAt(const ncclComm& comm, const std::string& stage) {
  return std::ranges::count_if(AllRanks(comm),
                               [&](int rank) { return IsPosted(StageName(comm, stage, rank)); });
}

std::string MessageName(const ncclComm& comm, int from, int to, int number) {
  return StageName(comm, std::to_string(from) + "-to-" + std::to_string(to), number);
}

// The task on a stream that carries out a group's operations.
class Kernel {
 public:
  Kernel(ncclComm& comm, std::vector<Operation> operations)
      : comm_(comm), operations_(std::move(operations)) {}

  bool operator()() {
    if (!std::exchange(started_, true)) Send();
    if (comm_.aborted) return true;
    if (!std::ranges::all_of(expected_, IsPosted)) return false;
    for (auto name = expected_.begin(); const Operation& operation : operations_) {
      for (const int source : operation.sources) operation.receive(source, *Take(*name++));
    }
    return true;
  }

 private:
  void Send() {
    for (const Operation& operation : operations_) {
      for (const int peer : operation.destinations) {
        const std::string garbage(comm_.aborted ? operation.bytes.size() : 0, 'x');
        Post(MessageName(comm_, comm_.rank, peer, comm_.sent[peer]++),
             comm_.aborted ? garbage : operation.bytes);
      }
      for (const int peer : operation.sources) {
        expected_.push_back(MessageName(comm_, peer, comm_.rank, comm_.received[peer]++));
      }
    }
  }

  ncclComm& comm_;
  std::vector<Operation> operations_;
  bool started_ = false;
  std::vector<std::string> expected_;
};

bool IsUsable(Call& call, ncclComm_t comm) {
  const bool usable = comm != nullptr && !comm->aborted;
  if (!usable) call.Misuse("an NCCL call on an aborted communicator");
  return usable;
}

// Ends a call that waits for peers, in the communicator's manner.
ncclResult_t FinishCall(Call& call, ncclComm& comm, std::function<bool(Call&)> rest) {
  if (!comm.blocking) {
    comm.rest_of_call = std::move(rest);
    return ncclInProgress;
  }
  call.Await([&] { return comm.aborted || rest(call); });
  return comm.aborted ? ncclInternalError : ncclSuccess;
}

ncclResult_t LaunchGroup(Call& call, Group group) {
  ncclComm& comm = *group.comm;
  if (!IsUsable(call, &comm)) return ncclInvalidArgument;
  if (HasFault("sticky-error")) return ncclUnhandledCudaError;
  if (!comm.connected) Post(StageName(comm, "connected", comm.rank));
  ++call->report.unqueued_launches;
  // It counts down however the launch ends.
  const std::shared_ptr<int> unqueued(&call->report.unqueued_launches, [](int* n) { --*n; });
  return FinishCall(call, comm, [&comm, group = std::move(group), unqueued](Call& later) {
    comm.connected = comm.connected || RanksAt(comm, "connected") == comm.size;
    if (comm.connected) later.Queue(group.stream, Kernel(comm, group.operations));
    return comm.connected;
  });
}

ncclResult_t EndGroup(Call& call) {
  if (open_group.depth == 0) return ncclInvalidUsage;
  if (--open_group.depth > 0) return ncclSuccess;
  Group group = std::exchange(open_group, {});
  for (ncclComm* comm : group.aborted) {
    call.AwaitIdle(comm->gpu);
    Post(StageName(*comm, "closed", comm->rank));
    --call->report.resources.communicators;
  }
  return group.comm == nullptr ? ncclSuccess : LaunchGroup(call, std::move(group));
}

ncclResult_t Submit(ncclComm_t comm, cudaStream_t stream, Operation operation) {
  Call call;
  if (!IsUsable(call, comm)) return ncclInvalidArgument;
  if (comm->rest_of_call) call.Misuse("an NCCL call before the previous one has ended");
  if (stream == nullptr || stream->gpu != comm->gpu) call.Misuse("a collective on a wrong stream");
  if (!operation.bytes.empty() &&
      !call.IsDeviceMemory(operation.bytes.data(), operation.bytes.size())) {
    call.Misuse("a collective on memory that is not a GPU's");
  }
  ++open_group.depth;
  open_group.comm = comm;
  open_group.stream = stream;
  open_group.operations.push_back(std::move(operation));
  return EndGroup(call);
}

std::string_view BytesOf(const void* floats, size_t count) {
  return {static_cast<const char*>(floats), count * sizeof(float)};
}

void AddTo(float* sums, const std::string& message) {
  for (size_t i = 0; i < message.size() / sizeof(float); ++i) {
    float value = 0;
    std::memcpy(&value, &message[i * sizeof(float)], sizeof(float));
    sums[i] += value;
  }
}

auto CopyTo(void* data) {
  return [data](int /*source*/, const std::string& message) {
    std::ranges::copy(message, static_cast<char*>(data));
  };
}

}  // namespace

extern "C" {

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static int made = 0;
  const Call call;
  *id = {};
  std::snprintf(id->internal, sizeof(id->internal), "nccl-%d-%d", getpid(), made++);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  Call call;
  ncclComm* comm = *made =
      new ncclComm{id.internal, rank, size, CurrentGpu(), config->blocking != 0};
  ++call->report.resources.communicators;
  Post(StageName(*comm, "joined", rank));
  return FinishCall(call, *comm, [comm](Call&) { return RanksAt(*comm, "joined") == comm->size; });
}

ncclResult_t ncclCommCount(const ncclComm_t comm, int* count) {
  *count = comm->size;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  Call call;
  if (!IsUsable(call, comm)) return ncclInvalidArgument;
  if (comm->rest_of_call && comm->rest_of_call(call)) comm->rest_of_call = nullptr;
  *state = comm->rest_of_call ? ncclInProgress : ncclSuccess;
  if (RanksAt(*comm, "closed") > 0 && !HasFault("one-node")) *state = ncclRemoteError;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  Call call;
  if (!IsUsable(call, comm)) return ncclInvalidArgument;
  if (comm->blocking) call.Misuse("an abort of a blocking communicator");
  comm->aborted = true;
  comm->rest_of_call = nullptr;
  ++open_group.depth;
  open_group.aborted.push_back(comm);
  return EndGroup(call);
}

ncclResult_t ncclGroupStart() {
  ++open_group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  Call call;
  return EndGroup(call);
}

ncclResult_t ncclAllReduce(const void* own, void* sums, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream) {
  if (reduction != ncclSum || type != ncclFloat) return ncclInvalidArgument;
  const auto add = [=](int source, const std::string& message) {
    source == 0 ? CopyTo(sums)(source, message) : AddTo(static_cast<float*>(sums), message);
  };
  return Submit(comm, stream, {BytesOf(own, count), AllRanks(*comm), AllRanks(*comm), add});
}

ncclResult_t ncclSend(const void* data, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  if (type != ncclFloat) return ncclInvalidArgument;
  return Submit(comm, stream, {BytesOf(data, count), {peer}, {}, nullptr});
}

ncclResult_t ncclRecv(void* data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  if (type != ncclFloat) return ncclInvalidArgument;
  return Submit(comm, stream, {BytesOf(data, count), {}, {peer}, CopyTo(data)});
}

}  // extern "C"
}  // namespace cleave::stand_in
