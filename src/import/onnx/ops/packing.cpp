// Small codes that are packed into words.
#include <bit>
#include <limits>

#include "base/message.h"
#include "import/lower/bits.h"
#include "import/lower/parts.h"
#include "import/onnx/registry.h"

namespace burnish::onnx {
namespace {

/// Each `group` codes are the digits of a number, which takes `width` bits.
struct Packing {
  int64_t radix, group = 1, width;

  explicit Packing(NodeContext& node) {
    if (const auto bits = node.attribute<int64_t>("bits")) {
      if (*bits < 1 || *bits > 8) fail("its attribute 'bits' is {}, but must be 1 to 8", *bits);
      radix = int64_t{1} << *bits;
    } else {
      radix = node.required<int64_t>("radix");
      group = node.required<int64_t>("group_size");
    }
    if (radix < 2 || radix > 256 || group < 1)
      fail("its radix is {} and its group size {}, but they must be 2 to 256 and positive", radix, group);
    int64_t numbers = 1;
    for (int64_t i = 0; i < group; ++i, numbers *= radix)
      if (numbers > std::numeric_limits<int64_t>::max() / radix)
        fail("a group of {} codes in radix {} does not fit in 63 bits", group, radix);
    width = std::bit_width(static_cast<uint64_t>(numbers - 1));
  }
};

int64_t word_bits(DType dtype) {
  if (dtype != DType::u8 && dtype != DType::u32)
    fail("its words are {}, but must be uint8 or uint32", to_string(dtype));
  return 8 * size_of(dtype);
}

Value pack(NodeContext& node) {
  const Value x = node.input(0);
  if (x.dtype() != DType::u8) fail("its codes are {}, but must be uint8", to_string(x.dtype()));
  const Packing packing(node);
  const DType dtype = to_dtype(node.integer("output_type", 2));
  const int64_t axis = resolve_axis(node.integer("axis", -1), x.rank()), last = x.rank() - 1;
  const Value numbers = join_digits(move_axis(x, axis, last), packing.radix, packing.group);
  const Value words = join_digits(split_digits(numbers, 2, packing.width), 2, word_bits(dtype));
  return move_axis(emit(cast(words, dtype)), last, axis);
}

Value unpack(NodeContext& node) {
  const Value x = node.input(0);
  const Packing packing(node);
  const int64_t axis = resolve_axis(node.integer("axis", -1), x.rank()), last = x.rank() - 1;
  const ir::Dim count = node.dim(1), used = ceil_div(count, packing.group) * packing.width;
  if (const ir::Dim words = ceil_div(used, word_bits(x.dtype())); known_different(words, x.dim(axis))) {
    fail("{} codes take {} words, but axis {} of its input {} has {}", count.text(), words.text(), axis,
         ir::shape_text(x.shape()), x.dim(axis).text());
  }
  const Value bits = narrow(split_digits(move_axis(x, axis, last), 2, word_bits(x.dtype())), last, 0, used);
  const Value codes = split_digits(join_digits(bits, 2, packing.width), packing.radix, packing.group);
  return move_axis(narrow(emit(cast(codes, DType::u8)), last, 0, count), last, axis);
}

}  // namespace

void register_packing(Registry& registry) {
  registry["Pack"] = pack;
  registry["Unpack"] = unpack;
}

}  // namespace burnish::onnx
