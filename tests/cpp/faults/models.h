#pragma once

#include <string>

#include "burnish/burnish.h"
#include "cpu/backend.h"
#include "engine/engine.h"
#include "support/tensors.h"

namespace burnish::testing {

inline Engine on_cpu(ir::Graph graph) { return engine::build_graph(std::move(graph), cpu::make_backend()); }

/// "x" [batch, 16, height, width] through a residual block and a classifier. With `detects` it gives the boxes that
/// survive suppression instead, whose number depends on the data.
inline Network small_network(bool detects = false) {
  Weights weights;
  for (const auto& [name, shape] : {std::pair<std::string, Sizes>{"wide", {16, 16, 3, 3}},
                                    {"depthwise", {16, 1, 3, 3}},
                                    {"narrow", {16, 16, 1, 1}},
                                    {"classify", {10, 16}}}) {
    weights.tensors[name + ".weight"] = random_tensor(shape, name.size(), 0.2);
    weights.tensors[name + ".bias"] = random_tensor({shape[0]}, 1);
  }
  Network net(weights);
  const nn::Value x = net.input("x", {"batch", 16, "height", "width"});
  nn::Value y = net.activation(net.convolution(x, "wide", 16, 3, {.padding = 1}), nn::Activation::relu);
  y = net.convolution(y, "depthwise", 16, 3, {.padding = 1, .groups = 16});
  y = net.elementwise(net.convolution(y, "narrow", 16, 1), x, nn::Binary::add);
  net.mark_output(
      net.softmax(net.fully_connected(net.flatten(net.global_pool(y, nn::Pooling::average)), "classify", 10)),
      "classes");
  if (detects) {
    y = net.transpose(net.reshape(y, {0, 16, -1}), {0, 2, 1});
    net.mark_output(net.non_max_suppression(net.slice(y, 2, 0, 4), net.slice(y, 2, 4)), "kept");
  }
  return net;
}

}  // namespace burnish::testing
