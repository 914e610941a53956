#include "support/case_shorthand.h"
#include "support/ops.h"

namespace burnish::testing::shorthand {
namespace {

ValueId pad(B& b, ValueId x, ir::PadMode mode, const Sizes& before, const Sizes& after) {
  const ir::Pad op = make_pad(mode, ir::to_shape(before), ir::to_shape(after));
  if (mode != ir::PadMode::constant) return b.add(op, {x});
  return b.add(op, {x, b.graph.add_constant(tensor_of({}, {2}, b.graph.type(x).dtype))});
}

void add_movement(Cases& cases) {
  using enum ir::PadMode;
  for (const auto& row : std::vector<std::pair<std::string, ir::PadMode>>{
           {"constant", constant}, {"reflect", reflect}, {"edge", edge}, {"wrap", wrap}}) {
    const std::string name = "pad_" + row.first;
    const ir::PadMode mode = row.second;
    one(cases, name, [&](B& b) { return pad(b, b.input({2, 3, 5, 6}), mode, {0, 0, 1, 2}, {0, 0, 3, 4}); });
    one(cases, name + "_every_axis", [&](B& b) { return pad(b, b.input({2, 3, 4}), mode, {1, 0, 2}, {1, 2, 0}); });
    one(cases, name + "_wider_than_input", [&](B& b) { return pad(b, b.input({2, 3}), mode, {0, 7}, {3, 8}); });
    one(cases, name + "_i64", [&](B& b) { return pad(b, b.input({4, 5}, i64, 9), mode, {1, 2}, {2, 1}); });
    one(cases, name + "_between_convs", [&](B& b) {
      return b.conv(pad(b, features(b, {1, 17, 6, 5}), mode, {0, 0, 1, 1}, {0, 0, 1, 1}), {{8, 17, 3, 3}});
    });
  }
  one(cases, "pad_empty_input", [](B& b) { return pad(b, b.input({0, 3}), constant, {1, 0}, {1, 1}); });
  one(cases, "pad_variable_value", [](B& b) {
    ir::Pad op;
    op.before = op.after = {1, 2};
    return b.add(op, {b.input({3, 4}), b.input(Sizes{})});
  });

  for (const int64_t axis : {0, 1, 2}) {
    one(cases, "concat_axis_" + std::to_string(axis), [&](B& b) {
      const auto part = [&](int64_t size) {
        Sizes shape{2, 3, 5};
        shape[axis] = size;
        return shape;
      };
      return b.add(ir::Concat(axis), {b.input(part(4)), b.input(part(0)), b.constant(part(1)), b.input(part(7))});
    });
    for (const DType index : {i32, i64}) {
      one(cases, "gather_axis_" + std::to_string(axis) + (index == i32 ? "_i32" : "_i64"), [&](B& b) {
        return b.add(ir::Gather(axis), {b.input({4, 5, 6}), b.input(tensor_of({2, 3}, {0, 3, -1, -4, 2, 2}, index))});
      });
    }
  }
  one(cases, "concat_one_input", [](B& b) { return b.add(ir::Concat(0), {b.input({3, 2})}); });
  one(cases, "concat_booleans",
      [](B& b) { return b.add(ir::Concat(1), {b.input({3, 5}, boolean), b.input({3, 2}, boolean)}); });
  one(cases, "concat_f16", [](B& b) { return b.add(ir::Concat(1), {b.input({3, 5}, f16), b.constant({3, 2}, f16)}); });
  one(cases, "concat_between_convs", [](B& b) {
    const ValueId x = features(b, {2, 16, 5, 4});
    return b.conv(b.add(ir::Concat(1), {x, b.input({2, 3, 5, 4}), features(b, {2, 5, 5, 4}), x}), same3x3(8, 40));
  });
  one(cases, "gather_embedding",
      [](B& b) { return b.add(ir::Gather(0), {b.constant({50, 24}), b.input({2, 7}, i64, 49)}); });
  one(cases, "gather_scalar_index", [](B& b) {
    return b.add(ir::Gather(1), {features(b, {2, 6, 3, 3}), b.graph.add_constant(tensor_of({}, {-2}, i64))});
  });
  one(cases, "gather_integers",
      [](B& b) { return b.add(ir::Gather(0), {b.input({9}, i64, 99), b.input({4}, i32, 8)}); });
  one(cases, "gather_no_indices", [](B& b) { return b.add(ir::Gather(0), {b.input({4, 3}), b.input({0}, i64)}); });
}

void add_views(Cases& cases) {
  const auto expand = [](B& b, ValueId x, const Sizes& shape) { return b.add(ir::Expand(ir::to_shape(shape)), {x}); };
  one(cases, "reshape", [](B& b) { return b.reshape(b.input({2, 3, 4}), {4, 1, 6}); });
  one(cases, "reshape_to_scalar", [](B& b) { return b.reshape(b.input({1, 1}), {}); });
  one(cases, "reshape_empty", [](B& b) { return b.reshape(b.input({0, 6}), {2, 0, 3}); });
  one(cases, "transpose_matrix", [](B& b) { return b.transpose(b.input({67, 35}), {1, 0}); });
  one(cases, "transpose_rank_five", [](B& b) { return b.transpose(b.input({2, 3, 4, 5, 3}), {3, 0, 4, 2, 1}); });
  for (const auto& [name, dtype] : {std::pair{"u8", u8}, {"f16", f16}, {"i64", i64}}) {
    one(cases, std::string("transpose_") + name,
        [dtype = dtype](B& b) { return b.transpose(b.input({3, 18, 21}, dtype, 9), {2, 0, 1}); });
  }
  one(cases, "slice", [](B& b) { return b.slice(b.input({4, 9, 10}), {1, 0, 2}, {2, 3, 4}, {1, 3, 2}); });
  one(cases, "slice_backwards", [](B& b) { return b.slice(b.input({5, 9}), {4, 7}, {5, 3}, {-1, -3}); });
  one(cases, "slice_to_empty", [](B& b) { return b.slice(b.input({5, 9}), {0, 0}, {5, 0}, {1, 1}); });
  one(cases, "slice_rows_of_a_result",
      [](B& b) { return b.slice(b.graph.call(Fn::neg, {b.input({5, 9})}), {2, 0}, {2, 9}, {1, 1}); });
  one(cases, "expand", [&](B& b) { return expand(b, b.input({3, 1, 5}), {2, 3, 4, 5}); });
  one(cases, "expand_scalar", [&](B& b) { return expand(b, b.input({}, i32, 9), {3, 4}); });
  one(cases, "reshape_of_transpose",
      [](B& b) { return b.reshape(b.transpose(b.input({3, 4, 5}), {2, 0, 1}), {10, 6}); });
  one(cases, "reduce_of_expand",
      [&](B& b) { return b.add(ir::Reduce(ir::ReduceKind::sum, {1}), {expand(b, b.input({3, 1}), {3, 5})}); });
  one(cases, "softmax_of_reversed",
      [](B& b) { return b.add(ir::Softmax(1), {b.slice(b.input({3, 8}), {0, 7}, {3, 8}, {1, -1})}); });

  one(cases, "conv_of_channels_last_input",
      [](B& b) { return b.conv(b.transpose(b.input({2, 7, 6, 3}), {0, 3, 1, 2}), same3x3(8, 3)); });
  one(cases, "conv_of_expand",
      [&](B& b) { return b.conv(expand(b, b.input({1, 1, 6, 6}), {2, 3, 6, 6}), same3x3(8, 3)); });
  one(cases, "conv_of_channel_slice", [](B& b) {
    return b.conv(b.slice(features(b, {2, 24, 6, 6}), {0, 5, 0, 0}, {2, 16, 6, 6}, {1, 1, 1, 1}), same3x3(8, 16));
  });
  one(cases, "conv_of_batch_slice", [](B& b) {
    return b.conv(b.slice(features(b, {3, 5, 3, 3}), {1, 0, 0, 0}, {2, 5, 3, 3}, {1, 1, 1, 1}), same3x3(8, 5));
  });
  one(cases, "conv_of_flipped_crop", [](B& b) {
    return b.conv(b.slice(features(b, {1, 8, 9, 9}), {0, 0, 1, 8}, {1, 8, 4, 7}, {1, 1, 2, -1}), same3x3(8, 8));
  });
  one(cases, "conv_to_channels_last_output",
      [](B& b) { return b.transpose(features(b, {2, 17, 5, 6}), {0, 2, 3, 1}); });
  one(cases, "conv_to_tokens", [](B& b) {
    return b.matmul(b.transpose(b.reshape(features(b, {2, 16, 3, 4}), {2, 16, 12}), {0, 2, 1}), b.weights({9, 16}, 1));
  });
  one(cases, "conv_pool_flatten_linear", [](B& b) {
    const ValueId pooled = b.add(pool(ir::PoolKind::max, {{2, 2}, {2, 2}}), {features(b, {3, 6, 8, 10})});
    return b.matmul(b.reshape(pooled, {3, 120}), b.weights({10, 120}, 1));
  });
  one(cases, "channel_shuffle", [](B& b) {
    const ValueId split = b.reshape(features(b, {2, 12, 4, 5}), {2, 3, 4, 4, 5});
    return b.conv(b.reshape(b.transpose(split, {0, 2, 1, 3, 4}), {2, 12, 4, 5}), {{8, 12, 1, 1}});
  });
}

void add_ports(Cases& cases) {
  one(cases, "output_is_input", [](B& b) { return b.input({3, 4}); });
  one(cases, "output_is_constant", [](B& b) { return b.constant({3, 4}); });
  many(cases, "one_value_as_two_outputs", [](B& b) {
    const ValueId y = b.graph.call(Fn::neg, {b.input({3, 4})});
    return Values{y, y, b.reshape(y, {12})};
  });
  many(cases, "output_is_read_again", [](B& b) {
    const ValueId y = b.matmul(b.input({3, 8}), b.weights({8, 8}, 1));
    return Values{b.matmul(b.input({3, 8}), b.weights({8, 8}, 1), in(0) + in(1), {y}), y};
  });
  many(cases, "outputs_of_several_types", [](B& b) {
    const ValueId x = b.input({4, 5}), y = b.input({4, 5});
    return Values{b.graph.call(Fn::less, {x, y}), b.graph.call(Fn::add, {x, y}), b.input({2}, i64, 9)};
  });
  one(cases, "unused_input", [](B& b) {
    b.input({5});
    return b.graph.call(Fn::abs, {b.input({3})});
  });
}

}  // namespace

void add_movement_cases(Cases& cases) {
  add_movement(cases);
  add_views(cases);
  add_ports(cases);
}

}  // namespace burnish::testing::shorthand
