#include "passes/pipeline.h"

#include <cstdlib>

#include "base/message.h"
#include "burnish/interrupt.h"
#include "passes/passes.h"
#include "passes/quantizers.h"

namespace burnish::passes {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(ir::Graph&);
};

#define BURNISH_PASS(name) \
  Pass { #name, name }
constexpr Pass kPipeline[] = {
    BURNISH_PASS(recognize_quantized),  // before folding, which would turn the weights' codes into floats
    BURNISH_PASS(hoist_quantizers),    BURNISH_PASS(simplify_pools),
    BURNISH_PASS(remove_identities),  // before folding, which would copy weights that are transposed twice
    BURNISH_PASS(fold_constants),      BURNISH_PASS(merge_duplicates),  BURNISH_PASS(recognize_norms),
    BURNISH_PASS(recognize_softmax),   BURNISH_PASS(remove_identities),  // what folding has settled
    BURNISH_PASS(recognize_attention), BURNISH_PASS(remove_identities), BURNISH_PASS(fold_padding),
    BURNISH_PASS(fold_scales),          // while a batch norm is still apart from the activation after it
    BURNISH_PASS(remove_zero_filters),  // once a batch norm's zero scales are in the weights
    BURNISH_PASS(simplify_views),       // once a bias no longer lies between a product and a reshape
    BURNISH_PASS(remove_identities),   BURNISH_PASS(fold_constants),
    BURNISH_PASS(merge_duplicates),  // a mask that layers share, before it is fused into each
    BURNISH_PASS(shrink_operands),     BURNISH_PASS(fuse_elementwise),  BURNISH_PASS(respell),
    BURNISH_PASS(remove_identities),  // what was x * 1
    BURNISH_PASS(merge_duplicates),    BURNISH_PASS(fuse_epilogues),    BURNISH_PASS(remove_identities),
    BURNISH_PASS(trim_rows),
    BURNISH_PASS(fold_constants),  // the operands that were moved through views
    BURNISH_PASS(fold_quantizers),
    BURNISH_PASS(join_products),  // last, since nothing can be fused into a slice
};
#undef BURNISH_PASS

void verify_after(const Pass& pass, const ir::Graph& graph) {
  try {
    graph.verify();
  } catch (const Error& error) {
    fail("the pass {} left an invalid graph, which is a bug in Burnish: {}", pass.name, error.what());
  }
  log_message(LogLevel::debug, "{} leaves {} nodes", pass.name, graph.nodes.size());
}

}  // namespace

void optimize(ir::Graph& graph) {
  const bool debug = std::getenv("BURNISH_DEBUG") != nullptr;
  remove_dead(graph);
  for (const Pass& pass : kPipeline) {
    check_interrupt();
    pass.run(graph);
    remove_dead(graph);
    if (debug) verify_after(pass, graph);
  }
}

}  // namespace burnish::passes
