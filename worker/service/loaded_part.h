#pragma once

// What a worker makes of an assignment.

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "cleave/v1/assignment.pb.h"
#include "common/model/named_tensor.h"
#include "worker/embeddings.h"
#include "worker/row_store.h"
#include "worker/tasks/labels.h"

namespace cleave {

struct LoadedPart {
  Labels labels;
  RowStore features;
  LearnedRows learned;  // Each use of the part sets these rows anew.
};

LoadedPart LoadPart(const v1::Assignment& assignment, const Processor& processor,
                    const std::stop_token& stop);

// All that LoadPart depends on beyond the layout and the part.
std::string PartVariant(const v1::Assignment& assignment);

// See Inference.
std::optional<int64_t> SweepRoom(const v1::Assignment& assignment);

// Takes a model.safetensors, or nothing. Gives the part its learned rows, and returns the rest.
std::vector<NamedTensor> SetEmbeddings(const std::string& model, LearnedRows::Fresh fresh,
                                       LoadedPart& part);

}  // namespace cleave
