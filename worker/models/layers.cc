// Which Layer computes each type of common/model/layer_types.cc.

#include <stdexcept>
#include <string>

#include "worker/models/fused_layer.h"
#include "worker/models/layer.h"
#include "worker/models/light_gcn.h"

namespace cleave {

std::unique_ptr<Layer> MakeLayer(const LayerSetup& setup) {
  const LayerType& type = *setup.model.type;
  if (const FusedStages* stages = FusedStagesOf(type)) return MakeFusedLayer(setup, *stages);
  if (type.name() == kLightGcnLayer) return std::make_unique<LightGcnLayer>(setup.device);
  if (setup.model.module) return MakeFusedLayer(setup, {});
  throw std::invalid_argument("this worker cannot compute model.type '" + std::string(type.name()) +
                              "'");
}

}  // namespace cleave
