#include "worker/torch/hosted_module.h"

#include <optional>
#include <utility>

#include "worker/models/row_shuffle.h"

namespace cleave {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);

// Lays arrays out in a shared file, one after another. It holds offsets, since the file may move.
class SharedArrays {
 public:
  struct Place {
    int64_t offset;
    int64_t bytes;
  };

  // `request` gets each array's place, under its name.
  SharedArrays(PythonProcess& process, int file, int64_t start, nlohmann::json& request)
      : file_(process.file(file)), number_(file), end_(start), request_(request) {}

  Place Add(const char* name, int64_t bytes) {
    constexpr int64_t kAlignment = 64;
    const Place place{(end_ + kAlignment - 1) / kAlignment * kAlignment, bytes};
    end_ = place.offset + bytes;
    file_.At(place.offset, bytes);
    request_[name] = {PythonProcess::DescriptorOf(number_), place.offset};
    return place;
  }
  void* At(Place place) const { return file_.At(place.offset, place.bytes); }
  int64_t end() const { return end_; }

 private:
  SharedFile& file_;
  const int number_;
  int64_t end_;
  nlohmann::json& request_;
};

int64_t BytesIn(Matrix matrix) { return matrix.rows * matrix.columns * kFloatBytes; }

// What a module is called on. Without a fragment, it is just rows.
struct ModuleInput {
  SourceRows x;
  int64_t rows;
  const Fragment* fragment = nullptr;
  EdgeInputs edges = {};
};

// Every call waits for the device and for the process. On an accelerator, arrays pass through the
// host's memory.
class ModuleRunner {
 public:
  ModuleRunner(ModuleLink& link, const BuiltModule& module, const LayerSetup& setup,
               bool wants_gradient)
      : link_(link),
        module_(module),
        device_(setup.device),
        parameters_(setup.parameters),
        collectives_(setup.collectives),
        shuffle_(setup.device, setup.collectives),
        wants_gradient_(wants_gradient) {
    for (const auto& tensor : module.tensors) blocks_.push_back(parameters_.BlockOf(tensor.name));
  }

  // `out` is contiguous.
  void Forward(const ModuleInput& in, Pass pass, const DropoutMasks& masks, Matrix out) {
    const bool trains = pass == Pass::kTraining;
    const std::optional<Matrix> ids = trains ? std::optional(IdsOf(in, masks, out)) : std::nullopt;
    if (out.rows == 0 && !(trains && module_.has_batch_norm)) return;
    nlohmann::json request = {
        {"module", module_.index},           {"pass", trains ? "training" : "evaluation"},
        {"destinations", out.rows},          {"rows", in.rows},
        {"wants_gradient", wants_gradient_}, {"key", masks.random.key() / 2}};
    ForEachTensor(0, [&](const auto& /*tensor*/, ParameterBlock block, float* shared) {
      CopyOut(shared, parameters_.Weights(block));
    });
    SharedArrays inputs(*link_.process, trains ? module_.file() : ModuleLink::kScratch,
                        trains ? 2 * module_.floats * kFloatBytes : 0, request);
    PutRows(inputs, "x", in.x, nullptr, in.rows);
    if (in.fragment != nullptr) PutEdges(*in.fragment, in.edges, inputs, request);
    if (ids) {
      request["id_count"] = ids->rows;
      CopyOut(inputs.At(inputs.Add("ids", BytesIn(*ids))), *ids);
    }
    SharedArrays outputs(*link_.process, ModuleLink::kScratch, trains ? 0 : inputs.end(), request);
    const SharedArrays::Place result = outputs.Add("out", BytesIn(out));
    Call(request);
    CopyIn(out, outputs.At(result));
    if (!trains || !module_.updates_buffers) return;
    ForEachTensor(0, [&](const auto& tensor, ParameterBlock block, const float* shared) {
      if (!tensor.trained) CopyIn(parameters_.Weights(block), shared);
    });
  }

  // Both are contiguous. `in_gradient` has no rows unless it is wanted.
  void Backward(Matrix gradient, Matrix in_gradient) {
    if (gradient.rows == 0 && in_gradient.rows > 0) device_.Run(Fill{0, in_gradient});
    if (gradient.rows == 0 && !module_.has_batch_norm) return;
    nlohmann::json request = {
        {"module", module_.index}, {"pass", "backward"}, {"destinations", gradient.rows}};
    SharedArrays arrays(*link_.process, ModuleLink::kScratch, 0, request);
    CopyOut(arrays.At(arrays.Add("gradient", BytesIn(gradient))), gradient);
    const SharedArrays::Place result = arrays.Add("in_gradient", BytesIn(in_gradient));
    Call(request);
    if (gradient.rows == 0) return;
    CopyIn(in_gradient, arrays.At(result));
    ForEachTensor(module_.floats,
                  [&](const auto& tensor, ParameterBlock block, const float* shared) {
                    if (!tensor.trained || tensor.size == 0) return;
                    const Matrix added = Shape(staged_, 1, tensor.size);
                    CopyIn(added, shared);
                    device_.Run(AddRows{added, nullptr, parameters_.Gradient(block)});
                  });
  }

 private:
  // Calls `visit(tensor, block, values)` with each tensor's place among those from `first` on.
  template <typename Visit>
  void ForEachTensor(int64_t first, Visit visit) {
    SharedFile& file = link_.process->file(module_.file());
    auto* next =
        reinterpret_cast<float*>(file.At(first * kFloatBytes, module_.floats * kFloatBytes));
    for (size_t i = 0; const BuiltModule::Tensor& tensor : module_.tensors) {
      visit(tensor, blocks_[i++], next);
      next += tensor.size;
    }
  }

  void CopyOut(void* shared, Matrix from) {
    if (BytesIn(from) > 0) device_.stream()->CopyOut(shared, from.data, BytesIn(from));
  }
  void CopyIn(Matrix to, const void* shared) {
    if (BytesIn(to) > 0) device_.stream()->CopyIn(to.data, shared, BytesIn(to));
  }

  void PutRows(SharedArrays& arrays, const char* name, SourceRows from, const int32_t* list,
               int64_t count) {
    void* shared = arrays.At(arrays.Add(name, count * from.width * kFloatBytes));
    const bool direct = device_.processor().capabilities().is_host;
    const Matrix rows = direct ? Matrix{static_cast<float*>(shared), count, from.width, from.width}
                               : Shape(staged_, count, from.width);
    device_.Run(GatherRows{from, list, 0, rows});
    if (!direct) CopyOut(shared, rows);
  }

  template <typename T>
  void PutArray(SharedArrays& arrays, const char* name, const Array<T>& array) {
    const SharedArrays::Place place = arrays.Add(name, array.size() * int64_t{sizeof(T)});
    if (place.bytes > 0) device_.stream()->CopyOut(arrays.At(place), array.data(), place.bytes);
  }

  void PutEdges(const Fragment& fragment, const EdgeInputs& edges, SharedArrays& arrays,
                nlohmann::json& request) {
    const int64_t count = fragment.sources.size();
    request["edges"] = count;
    PutArray(arrays, "offsets", fragment.offsets);
    PutArray(arrays, "sources", fragment.sources);
    if (edges.table == nullptr) return;
    if (module_.takes_edge_features) {
      request["edge_width"] = edges.table->width;
      PutRows(arrays, "edge_features", edges.Inputs(), edges.rows, count);
    }
    if (module_.takes_edge_types) PutRows(arrays, "edge_types", edges.Types(), edges.rows, count);
  }

  // The ids that key the module's dropout. Each takes the place of two floats, so that those of
  // remote sources can be fetched as their rows are.
  Matrix IdsOf(const ModuleInput& in, const DropoutMasks& masks, Matrix out) {
    constexpr int64_t kWidth = sizeof(int64_t) / sizeof(float);
    auto* own = reinterpret_cast<float*>(const_cast<int64_t*>(masks.vertex_ids));
    if (!module_.needs_source_ids) return {own, out.rows, kWidth, kWidth};
    const Fragment& fragment = *in.fragment;
    const SourceRows local = SourceRows::Of({own, fragment.local_sources, kWidth, kWidth});
    const Matrix all = Shape(ids_, fragment.source_count(), kWidth);
    device_.Run(GatherRows{local, nullptr, 0, all.Rows(0, fragment.local_sources)});
    // As in evaluation, since training may round what it sends.
    shuffle_.Receive(fragment, local, Pass::kEvaluation,
                     all.Rows(fragment.local_sources, fragment.remote_sources));
    return all;
  }

  // Before its reply, the process may ask for batch norm's sums over all workers.
  void Call(const nlohmann::json& request) {
    PythonProcess& process = *link_.process;
    process.Send(request);
    for (nlohmann::json reply; (reply = process.Receive(link_.stop)).contains("all_reduce");) {
      const Matrix values = Shape(staged_, 1, reply["all_reduce"].get<int64_t>());
      void* shared = process.file(ModuleLink::kReduced).At(0, BytesIn(values));
      CopyIn(values, shared);
      collectives_.AllReduce(staged_);
      CopyOut(shared, values);
      process.Send(nlohmann::json::object());
    }
  }

  ModuleLink& link_;
  const BuiltModule& module_;
  Device& device_;
  Parameters& parameters_;
  Collectives& collectives_;
  RowShuffle shuffle_;
  const bool wants_gradient_;
  std::vector<ParameterBlock> blocks_;  // Of the module's tensors.
  Array<float> staged_{device_.stream()};
  Array<float> ids_{device_.stream()};
};

class ModuleConvolution final : public Convolution {
 public:
  ModuleConvolution(ModuleLink& link, const BuiltModule& module, const LayerSetup& setup,
                    bool wants_gradient, OperationRecorder& recorder)
      : runner_(link, module, setup, wants_gradient), recorder_(recorder) {}

  int64_t BeginForward(const Fragment& fragment, const LayerInput& in, Pass pass,
                       const DropoutMasks& masks, Matrix out) override {
    runner_.Forward({in.messages, fragment.source_count(), &fragment, in.edges}, pass, masks, out);
    return out.rows;
  }
  void ForwardTile(const Fragment& /*fragment*/, const LayerInput& /*in*/, int64_t /*first*/,
                   Matrix /*tile*/) override {}

  void Backward(const Fragment& /*fragment*/, Matrix out_gradient,
                const Matrix* message_gradient) override {
    recorder_.Flush();
    runner_.Backward(out_gradient, message_gradient != nullptr ? *message_gradient : Matrix());
  }

  ParameterBlock bias() const override { return {}; }

 private:
  ModuleRunner runner_;
  OperationRecorder& recorder_;
};

class ModuleRowLayer final : public RowLayer {
 public:
  ModuleRowLayer(ModuleLink& link, const BuiltModule& module, const LayerSetup& setup,
                 bool wants_gradient)
      : module_(module),
        runner_(link, module, setup, wants_gradient),
        out_(setup.device.stream()),
        in_gradient_(setup.device.stream()) {}

  Matrix Forward(Matrix in, Pass pass, const DropoutMasks& masks) override {
    const Matrix out = Shape(out_, in.rows, module_.out_width);
    runner_.Forward({SourceRows::Of(in), in.rows}, pass, masks, out);
    return out;
  }

  Matrix Backward(Matrix gradient, bool wanted) override {
    const Matrix in_gradient = Shape(in_gradient_, wanted ? gradient.rows : 0, module_.in_width);
    runner_.Backward(gradient, in_gradient);
    return in_gradient;
  }

 private:
  const BuiltModule& module_;
  ModuleRunner runner_;
  Array<float> out_, in_gradient_;
};

}  // namespace

std::unique_ptr<Convolution> MakeModuleConvolution(ModuleLink& link, const BuiltModule& module,
                                                   const LayerSetup& setup, bool wants_gradient,
                                                   OperationRecorder& recorder) {
  return std::make_unique<ModuleConvolution>(link, module, setup, wants_gradient, recorder);
}

std::unique_ptr<RowLayer> MakeModuleRowLayer(ModuleLink& link, const BuiltModule& module,
                                             const LayerSetup& setup, bool wants_gradient) {
  return std::make_unique<ModuleRowLayer>(link, module, setup, wants_gradient);
}

}  // namespace cleave
