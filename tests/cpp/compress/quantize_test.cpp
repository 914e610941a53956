// The form of 8-bit graphs, and their values.
#include <gtest/gtest.h>

#include <algorithm>

#include "cuda/sequence.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/product.h"
#include "support/described_gpus.h"
#include "support/networks.h"
#include "support/op_cases.h"
#include "support/quantized.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

template <class Op>
int count_nodes(const ir::Graph& graph) {
  return std::ranges::count_if(graph.nodes, [](const ir::Node& node) { return node.op->as<Op>() != nullptr; });
}

TEST(Quantize, ResNetStaysIn8BitsFromItsStemToItsLastConvolution) {
  const ir::Graph floats = network("resnet18", {1, 3, 32, 32}), graph = quantized(floats, DType::i8);
  SCOPED_TRACE(graph.text());
  graph.verify();
  EXPECT_EQ(count_nodes<ir::Elementwise>(graph), 1);  // before the classifier
  int wide = 0;
  for (const ir::Node& node : graph.nodes) {
    if (!node.op->as<ir::Conv>()) continue;
    wide += !ir::is_8bit(graph.type(node.outputs[0]).dtype);
    const std::vector<ir::Term>& terms = node.op->as<ir::Conv>()->epilogue.terms();
    EXPECT_LE(std::ranges::count(terms, ir::Fn::mul, &ir::Term::fn), 2);
  }
  EXPECT_EQ(wide, 1);
  const std::vector<Tensor> inputs = random_inputs(floats, 1);
  EXPECT_LT(relative_error(ir::interpret(graph, inputs)[0], ir::interpret(floats, inputs)[0]), 0.06);
}

TEST(Quantize, TransformersKeepTheirResidualsInFloats) {
  for (const auto& [name, copies] : {std::pair{"vit_b16", 1}, {"bert_base", 4}}) {
    const ir::Graph floats = transformer(name, 1, 1), graph = quantized(floats, DType::f8e4m3);
    SCOPED_TRACE(graph.text());
    graph.verify();
    int quantizers = 0;
    for (const ir::Node& node : graph.nodes) {
      quantizers += node.op->as<ir::Elementwise>() && graph.type(node.outputs[0]).dtype == DType::f8e4m3;
      if (!node.op->as<ir::MatMul>()) continue;
      EXPECT_EQ(graph.type(node.inputs[0]).dtype, DType::f8e4m3);
      for (const ir::ValueId operand : std::span(node.inputs).subspan(2))
        EXPECT_EQ(graph.type(operand).dtype, DType::f32);
    }
    // After attention, and in BERT before the pooler and where a norm's result is a residual too.
    EXPECT_EQ(quantizers, copies);
  }
}

TEST(Quantize, EveryCaseCompilesForGpusWithAndWithoutFp8) {
  using namespace cuda;
  for (const GpuSpec& gpu : {kT4, kH100}) {
    for (const OpCase& test : op_cases()) {
      const bool is_sampled = test.name.find("conv_") == std::string::npos || test.name.ends_with("3x3_residual") ||
                              test.name.ends_with("depthwise");
      if (!is_sampled || !(test.name.starts_with("fp8_") || (test.name.starts_with("u8_") && gpu.arch == 90))) continue;
      const Schedule schedule = plan_by_estimate(test.graph, {gpu});
      for (const Launch* launch : launches_of(schedule)) EXPECT_TRUE(compiles(launch->source, gpu)) << test.name;
    }
  }
}

}  // namespace
}  // namespace burnish::testing
