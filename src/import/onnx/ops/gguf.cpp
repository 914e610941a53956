// DequantizePacked: the block formats of GGUF files, as arithmetic on their bytes. Constant weights fold to floats.
#include <algorithm>

#include "base/message.h"
#include "import/lower/bits.h"
#include "import/lower/parts.h"
#include "import/onnx/registry.h"
#include "ir/ops/movement.h"

namespace burnish::onnx {
namespace {

using ir::Fn;

Formula real(const Formula& x) { return cast(x, DType::f32); }
Formula remainder(const Formula& x, double divisor) { return call(Fn::fmod, {x, divisor}); }

/// Reads the same place in every block. All values are [blocks, count], and floats.
class Blocks {
 public:
  Blocks(Value bytes, int64_t elements) : bytes_(bytes), elements_(elements) {}

  Formula bytes(int64_t offset, int64_t count) const { return real(raw(offset, count)); }
  Formula signed_bytes(int64_t offset, int64_t count) const { return real(cast(raw(offset, count), DType::i8)); }
  Formula number(int64_t offset, DType dtype = DType::f16) const {
    const int64_t size = size_of(dtype);
    return real(from_bits(join_digits(raw(offset, size), 256, size), dtype));
  }

  /// `count` fields of `bits` each. Each `run` bytes give all their lowest fields, then all the next, and so on.
  Formula fields(int64_t offset, int64_t count, int64_t bits, int64_t run) const {
    const int64_t per_byte = 8 / bits, size = count / per_byte;
    std::vector<uint8_t> units(per_byte);
    for (int64_t i = 0; i < per_byte; ++i) units[i] = 1 << (i * bits);
    const Value runs = reshape(raw(offset, size), {bytes_.dim(0), size / run, 1, run});
    const Formula shifted = runs / bytes_.builder().constant(make_tensor(DType::u8, {per_byte, 1}, units));
    return real(reshape(emit(remainder(shifted, 1 << bits)), {bytes_.dim(0), count}));
  }

  /// One value for each element, from one for each of the equal groups of them.
  Formula spread(const Formula& by_group) const {
    const Value values = emit(by_group);
    const ir::Dim blocks = values.dim(0), groups = values.dim(1);
    return reshape(expand(reshape(values, {blocks, groups, 1}), {blocks, groups, floor_div(elements_, groups)}),
                   {blocks, elements_});
  }

  Formula look_up(const std::vector<float>& table, const Formula& codes) const {
    const Value values = bytes_.builder().constant(make_tensor(DType::f32, {std::ssize(table)}, table));
    return add_node(ir::Gather(0), {values, emit(cast(codes, DType::i32))});
  }

 private:
  Value raw(int64_t offset, int64_t count) const { return narrow(bytes_, 1, offset, count); }

  Value bytes_;
  int64_t elements_;
};

Formula nibbles(const Blocks& b, int64_t offset) { return b.fields(offset, 32, 4, 16); }
Formula five_bits(const Blocks& b, int64_t offset) {
  return nibbles(b, offset + 4) + b.fields(offset, 32, 1, 1) * 16.0;
}

Formula nonlinear(const Blocks& b, const Formula& codes) {
  return b.look_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, codes);
}

Formula q2_k(const Blocks& b) {
  const Formula pairs = b.bytes(0, 16), scales = remainder(pairs, 16), lows = (pairs - scales) / 16.0;
  return b.spread(b.number(80) * scales) * b.fields(16, 256, 2, 32) - b.spread(b.number(82) * lows);
}

Formula q3_k(const Blocks& b) {
  const Formula scales = b.fields(96, 16, 4, 8) + b.fields(104, 16, 2, 4) * 16.0 - 32.0;
  return b.spread(b.number(108) * scales) * (b.fields(32, 256, 2, 32) + b.fields(0, 256, 1, 32) * 4.0 - 4.0);
}

/// Q4_K and Q5_K have a scale and a minimum of 6 bits for each of 8 groups. The first four of each have a byte, whose
/// spare bits complete the nibbles of the other four.
Formula with_six_bit_scales(const Blocks& b, const Formula& codes) {
  const auto six_bits = [&](int64_t which) {
    const Formula first = b.bytes(4 + 4 * which, 4), own = remainder(first, 64);
    const Formula rest = narrow(emit(b.fields(12, 8, 4, 4)), 1, 4 * which, 4) + (first - own) / 4.0;
    return b.spread(b.number(2 * which) * add_node(ir::Concat(1), {emit(own), emit(rest)}));
  };
  return six_bits(0) * codes - six_bits(1);
}

Formula q4_k(const Blocks& b) { return with_six_bit_scales(b, b.fields(16, 256, 4, 32)); }

Formula q5_k(const Blocks& b) {
  return with_six_bit_scales(b, b.fields(48, 256, 4, 32) + b.fields(16, 256, 1, 32) * 16.0);
}

Formula q6_k(const Blocks& b) {
  return b.spread(b.number(208) * b.signed_bytes(192, 16)) *
         (b.fields(0, 256, 4, 64) + b.fields(128, 256, 2, 32) * 16.0 - 32.0);
}

Formula iq4_xs(const Blocks& b) {
  const Formula scales = b.fields(4, 8, 4, 1) + b.fields(2, 8, 2, 1) * 16.0 - 32.0;
  return b.spread(b.number(0) * scales) * nonlinear(b, b.fields(8, 256, 4, 16));
}

/// The scale is 2 to the power of its byte less 127, and each code is a float of 4 bits.
Formula mxfp4(const Blocks& b) {
  const Formula half_scale = from_bits(cast(b.bytes(0, 1) + (1023.0 - 128), DType::u64) * 0x1p52, DType::f64);
  return real(half_scale) * b.look_up({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, nibbles(b, 1));
}

struct Format {
  std::string_view name;
  int64_t elements, bytes;
  Formula (*decode)(const Blocks&);
};

constexpr Format kFormats[] = {
    {"gguf:q1_0", 128, 18, [](const Blocks& b) { return b.number(0) * (b.fields(2, 128, 1, 1) * 2.0 - 1.0); }},
    {"gguf:q2_0", 64, 18, [](const Blocks& b) { return b.number(0) * (b.fields(2, 64, 2, 1) - 1.0); }},
    {"gguf:q4_0", 32, 18, [](const Blocks& b) { return b.number(0) * (nibbles(b, 2) - 8.0); }},
    {"gguf:q4_1", 32, 20, [](const Blocks& b) { return b.number(0) * nibbles(b, 4) + b.number(2); }},
    {"gguf:q5_0", 32, 22, [](const Blocks& b) { return b.number(0) * (five_bits(b, 2) - 16.0); }},
    {"gguf:q5_1", 32, 24, [](const Blocks& b) { return b.number(0) * five_bits(b, 4) + b.number(2); }},
    {"gguf:q8_0", 32, 34, [](const Blocks& b) { return b.number(0) * b.signed_bytes(2, 32); }},
    {"gguf:q8_1", 32, 36, [](const Blocks& b) { return b.number(0) * b.signed_bytes(4, 32); }},
    {"gguf:q2_k", 256, 84, q2_k},
    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, q4_k},
    {"gguf:q5_k", 256, 176, q5_k},
    {"gguf:q6_k", 256, 210, q6_k},
    {"gguf:q8_k", 256, 292, [](const Blocks& b) { return b.number(0, DType::f32) * b.signed_bytes(4, 256); }},
    {"gguf:iq4_nl", 32, 18, [](const Blocks& b) { return b.number(0) * nonlinear(b, nibbles(b, 2)); }},
    {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq2_0", 256, 66, [](const Blocks& b) { return b.number(64) * (b.fields(0, 256, 2, 32) - 1.0); }},
    {"gguf:mxfp4", 32, 17, mxfp4}};

Value dequantize_packed(NodeContext& node) {
  const Value x = node.input(0);
  const auto name = node.required<std::string>("format");
  const auto* format = std::ranges::find(kFormats, name, &Format::name);
  if (format == std::end(kFormats))
    fail("its format is '{}', but must be one of {}", name, join(kFormats, ", ", std::mem_fn(&Format::name)));
  const auto shape = node.required<Sizes>("shape");
  if (shape.empty() || std::ranges::min(shape) < 0 || shape.back() % format->elements != 0)
    fail("its shape is {}, but the last size must be a multiple of {}", shape_text(shape), format->elements);
  const ir::Dim blocks = floor_div(ir::product(ir::to_shape(shape)), format->elements), size = blocks * format->bytes;
  if (x.dtype() != DType::u8 || x.rank() != 1 || known_different(x.dim(0), size))
    fail("its input is {} {}, but must be {} bytes", to_string(x.dtype()), ir::shape_text(x.shape()), size.text());
  const Formula values = format->decode({reshape(x, {blocks, format->bytes}), format->elements});
  return reshape(emit(cast(values, to_dtype(node.integer("output_dtype", 1)))), ir::to_shape(shape));
}

}  // namespace

void register_gguf(Registry& registry) { registry["DequantizePacked"] = dequantize_packed; }

}  // namespace burnish::onnx
