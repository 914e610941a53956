#include "support/networks.h"

#include <string>

#include "base/message.h"
#include "ir/ops/pool.h"
#include "ir/ops/product.h"
#include "ir/ops/reduce.h"
#include "ir/ops/view.h"
#include "support/seeded_graph.h"

namespace burnish::testing {
namespace {

using namespace ir;
using std::string;

/// `gain` on the weights before an activation makes up for the variance that it removes.
struct Activation {
  enum { none, relu, relu6, silu, sigmoid } kind;
  double gain;
};
constexpr Activation kLinear{Activation::none, 1}, kRelu{Activation::relu, 1.41}, kRelu6{Activation::relu6, 1.41},
    kSilu{Activation::silu, 1.7}, kSigmoid{Activation::sigmoid, 1};
/// Ends a residual branch, so that a long stack of them grows slowly.
constexpr Activation kBranch{Activation::none, 0.25};

struct ConvShape {
  int64_t channels, window = 1, stride = 1, pad = window / 2, groups = 1;
};

string child(const string& parent, int index) { return parent + "." + std::to_string(index); }

class Builder : public SeededGraph {
 public:
  int64_t channels(ValueId x) const { return graph.type(x).shape[1].value(); }

  ValueId conv_bias(ValueId x, const string& name, const ConvShape& shape, Activation activation) {
    x = conv(x, name, shape, activation.gain);
    return activate(graph.call(Fn::add, {x, per_channel(x, name + ".bias", 0)}, {name}), name + ".act", activation);
  }

  ValueId conv_norm(ValueId x, const string& name, const string& norm, const ConvShape& shape, Activation activation) {
    x = conv(x, name, shape, activation.gain);
    x = graph.call(Fn::mul, {x, per_channel(x, norm + ".weight", 1)}, {norm});
    return activate(graph.call(Fn::add, {x, per_channel(x, norm + ".bias", 0)}, {norm}), norm + ".act", activation);
  }

  /// A `Sequential` of a convolution, a batch norm and an activation.
  ValueId conv_norm(ValueId x, const string& name, const ConvShape& shape, Activation activation) {
    return conv_norm(x, child(name, 0), child(name, 1), shape, activation);
  }

  ValueId linear(ValueId x, const string& name, int64_t features, Activation activation) {
    x = graph.add(MatMul(), {x, weights(name, {features, channels(x)}, activation.gain)}, {name});
    x = graph.call(Fn::add, {x, uniform(name + ".bias", {features}, 0, 0.1)}, {name});
    return activate(x, name + ".act", activation);
  }

  ValueId activate(ValueId x, const string& name, Activation activation) {
    switch (activation.kind) {
      case Activation::relu:
        return graph.call(Fn::relu, {x}, {name});
      case Activation::relu6:
        return graph.call(Fn::min, {graph.call(Fn::max, {x, uniform({}, {}, 0, 0)}, {name}), uniform({}, {}, 6, 0)},
                          {name});
      case Activation::silu:
        return graph.call(Fn::mul, {x, graph.call(Fn::sigmoid, {x}, {name})}, {name});
      case Activation::sigmoid:
        return graph.call(Fn::sigmoid, {x}, {name});
      default:
        return x;
    }
  }

  ValueId max_pool(ValueId x, const string& name, int64_t window, int64_t pad = 0) {
    Pool pool;
    pool.window = {window, window};
    pool.sliding = Sliding::unit(2, pad);
    pool.sliding.strides = {2, 2};
    return graph.add(pool, {x}, {name});
  }

  ValueId adaptive_pool(ValueId x, int64_t size) {
    AdaptivePool pool;
    pool.output = {size, size};
    return graph.add(pool, {x}, {"avgpool"});
  }

  ValueId mean(ValueId x, const string& name) { return graph.add(Reduce(ReduceKind::mean, {2, 3}), {x}, {name}); }

  ValueId flatten(ValueId x) {
    const Shape shape = graph.type(x).shape;
    return graph.add(Reshape({shape[0], shape[1] * shape[2] * shape[3]}), {x}, {"flatten"});
  }

 private:
  ValueId conv(ValueId x, const string& name, const ConvShape& shape, double gain) {
    Conv op(Sliding::unit(2, shape.pad), shape.groups);
    op.sliding.strides = {shape.stride, shape.stride};
    const Sizes sizes = {shape.channels, channels(x) / shape.groups, shape.window, shape.window};
    return graph.add(op, {x, weights(name, sizes, gain)}, {name});
  }

  ValueId per_channel(ValueId x, const string& name, double centre) {
    return uniform(name, {1, channels(x), 1, 1}, centre, 0.1);
  }
};

ValueId lenet(Builder& b, ValueId x) {
  x = b.max_pool(b.conv_bias(x, "conv1", {6, 5, 1, 0}, kRelu), "pool1", 2);
  x = b.max_pool(b.conv_bias(x, "conv2", {16, 5, 1, 0}, kRelu), "pool2", 2);
  x = b.linear(b.linear(b.flatten(x), "fc1", 120, kRelu), "fc2", 84, kRelu);
  return b.linear(x, "fc3", 10, kLinear);
}

ValueId alexnet(Builder& b, ValueId x) {
  x = b.max_pool(b.conv_bias(x, "features.0", {64, 11, 4, 2}, kRelu), "features.2", 3);
  x = b.max_pool(b.conv_bias(x, "features.3", {192, 5}, kRelu), "features.5", 3);
  x = b.conv_bias(b.conv_bias(x, "features.6", {384, 3}, kRelu), "features.8", {256, 3}, kRelu);
  x = b.max_pool(b.conv_bias(x, "features.10", {256, 3}, kRelu), "features.12", 3);
  x = b.linear(b.flatten(b.adaptive_pool(x, 6)), "classifier.1", 4096, kRelu);
  return b.linear(b.linear(x, "classifier.4", 4096, kRelu), "classifier.6", 1000, kLinear);
}

ValueId vgg16(Builder& b, ValueId x) {
  int index = 0;
  for (const auto [channels, depth] : {std::array{64, 2}, {128, 2}, {256, 3}, {512, 3}, {512, 3}}) {
    for (int i = 0; i < depth; ++i, index += 2) x = b.conv_bias(x, child("features", index), {channels, 3}, kRelu);
    x = b.max_pool(x, child("features", index++), 2);
  }
  x = b.linear(b.flatten(b.adaptive_pool(x, 7)), "classifier.0", 4096, kRelu);
  return b.linear(b.linear(x, "classifier.3", 4096, kRelu), "classifier.6", 1000, kLinear);
}

ValueId residual_block(Builder& b, ValueId x, const string& name, const std::vector<ConvShape>& convs, int stride) {
  ValueId y = x;
  for (size_t i = 1; i <= convs.size(); ++i)
    y = b.conv_norm(y, name + ".conv" + std::to_string(i), name + ".bn" + std::to_string(i), convs[i - 1],
                    i < convs.size() ? kRelu : kBranch);
  if (stride != 1 || b.channels(x) != b.channels(y))
    x = b.conv_norm(x, name + ".downsample", {b.channels(y), 1, stride}, kLinear);
  return b.activate(b.graph.call(Fn::add, {y, x}, {name + ".add"}), name + ".relu", kRelu);
}

ValueId resnet(Builder& b, ValueId x, bool bottleneck, const std::array<int, 4>& depths) {
  x = b.max_pool(b.conv_norm(x, "conv1", "bn1", {64, 7, 2}, kRelu), "maxpool", 3, 1);
  for (int stage = 0; stage < 4; ++stage) {
    for (int i = 0; i < depths[stage]; ++i) {
      const int width = 64 << stage, stride = stage > 0 && i == 0 ? 2 : 1;
      const auto convs = bottleneck ? std::vector<ConvShape>{{width}, {width, 3, stride}, {4 * width}}
                                    : std::vector<ConvShape>{{width, 3, stride}, {width, 3}};
      x = residual_block(b, x, child("layer" + std::to_string(stage + 1), i), convs, stride);
    }
  }
  return b.linear(b.flatten(b.mean(x, "avgpool")), "fc", 1000, kLinear);
}

struct Stage {
  int expansion, channels, depth, stride, window = 3;
};

ValueId squeeze_excite(Builder& b, ValueId x, const string& name, int64_t squeezed) {
  ValueId gate = b.conv_bias(b.mean(x, name + ".avgpool"), name + ".fc1", {squeezed}, kSilu);
  gate = b.conv_bias(gate, name + ".fc2", {b.channels(x)}, kSigmoid);
  return b.graph.call(Fn::mul, {gate, x}, {name + ".mul"});
}

/// MobileNetV2's block, or with `excite` EfficientNet's.
ValueId inverted_residual(Builder& b, ValueId x, const string& name, const Stage& stage, int stride, bool excite) {
  const Activation activation = excite ? kSilu : kRelu6;
  const int64_t hidden = b.channels(x) * stage.expansion;
  const bool residual = stride == 1 && b.channels(x) == stage.channels;
  int index = 0;
  ValueId y = stage.expansion == 1 ? x : b.conv_norm(x, child(name, index++), {hidden}, activation);
  y = b.conv_norm(y, child(name, index++), {hidden, stage.window, stride, stage.window / 2, hidden}, activation);
  Activation end = residual ? kBranch : kLinear;
  if (excite) {
    y = squeeze_excite(b, y, child(name, index++), b.channels(x) / 4);
    end.gain *= 2;  // the gates are near one half
    y = b.conv_norm(y, child(name, index), {stage.channels}, end);
  } else {
    y = b.conv_norm(y, child(name, index), child(name, index + 1), {stage.channels}, end);
  }
  return residual ? b.graph.call(Fn::add, {x, y}, {name + ".add"}) : y;
}

ValueId inverted_residual_net(Builder& b, ValueId x, const std::vector<Stage>& stages, bool excite) {
  const Activation activation = excite ? kSilu : kRelu6;
  x = b.conv_norm(x, "features.0", {32, 3, 2}, activation);
  int index = 1;
  for (const Stage& stage : stages) {
    for (int i = 0; i < stage.depth; ++i) {
      const string name =
          excite ? child(child("features", index), i) + ".block" : child("features", index + i) + ".conv";
      x = inverted_residual(b, x, name, stage, i == 0 ? stage.stride : 1, excite);
    }
    index += excite ? 1 : stage.depth;
  }
  x = b.conv_norm(x, child("features", index), {1280}, activation);
  return b.linear(b.flatten(b.mean(x, "avgpool")), "classifier.1", 1000, kLinear);
}

ValueId body(Builder& b, ValueId x, std::string_view name) {
  const std::vector<Stage> mobilenet = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                                        {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
  const std::vector<Stage> efficientnet = {{1, 16, 1, 1},     {6, 24, 2, 2},     {6, 40, 2, 2, 5}, {6, 80, 3, 2},
                                           {6, 112, 3, 1, 5}, {6, 192, 4, 2, 5}, {6, 320, 1, 1}};
  if (name == "lenet") return lenet(b, x);
  if (name == "alexnet") return alexnet(b, x);
  if (name == "vgg16") return vgg16(b, x);
  if (name == "resnet18") return resnet(b, x, false, {2, 2, 2, 2});
  if (name == "resnet50") return resnet(b, x, true, {3, 4, 6, 3});
  if (name == "resnet152") return resnet(b, x, true, {3, 8, 36, 3});
  if (name == "mobilenet_v2") return inverted_residual_net(b, x, mobilenet, false);
  if (name == "efficientnet_b0") return inverted_residual_net(b, x, efficientnet, true);
  fail("there is no test network named '{}'", name);
}

}  // namespace

ir::Graph network(std::string_view name, Sizes input_shape) {
  Shape shape(input_shape.begin(), input_shape.end());
  if (input_shape.at(0) == kAnyBatch) shape[0] = Dim::symbol("batch");
  for (size_t axis = 2; axis < shape.size(); ++axis)
    if (input_shape[axis] == kAnySize) shape[axis] = Dim::symbol("size" + std::to_string(axis));
  Builder builder;
  const ValueId output = body(builder, builder.graph.add_input("input", {DType::f32, shape}), name);
  builder.graph.outputs.push_back({"output", output});
  return std::move(builder.graph);
}

}  // namespace burnish::testing
