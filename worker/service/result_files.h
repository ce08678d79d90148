#pragma once

#include <string>
#include <vector>

#include "worker/trainer.h"

namespace cleave {

// The bytes of model.safetensors.
std::string EncodeSafetensors(const std::vector<NamedTensor>& tensors);

// The bytes of report.json. Classes that are not text are integers written in decimal.
std::string EncodeReport(const TrainingResult& result, const std::vector<std::string>& classes,
                         bool text_classes, int64_t recoveries);

}  // namespace cleave
