#include "engine/operators.h"

#include <set>

#include "base/message.h"
#include "engine/text.h"
#include "ir/ops/custom.h"

namespace burnish::engine {

void check_operators(const ir::Graph& graph, Device device) {
  std::set<std::string> lacking;
  for (const ir::Node& node : graph.nodes) {
    const auto* op = node.op->as<ir::Custom>();
    if (!op) continue;
    const Operator& definition = op->definition();
    if (device.is_cuda() ? !definition.cuda_kernels && !definition.cuda_enqueue : !definition.cpu)
      lacking.insert("'" + definition.name + "'");
  }
  if (lacking.empty()) return;
  if (!device.is_cuda()) fail("the engine cannot run on the CPU: {} has only a CUDA implementation", join(lacking));
  log_message(LogLevel::warning,
              "{} has no CUDA implementation, so it runs on the CPU: every call copies its tensors, and waits",
              join(lacking));
}

}  // namespace burnish::engine
