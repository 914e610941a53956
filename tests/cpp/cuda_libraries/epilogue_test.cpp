#include <gtest/gtest.h>

#include "cuda/tactics/library_epilogue.h"

namespace burnish::cuda {
namespace {

using ir::Expr;
using ir::Fn;

const Sizes kShape{2, 3, 5, 8};

Expr in(int index) { return Expr::input(index, DType::f32); }
Expr add(const Expr& a, const Expr& b) { return Expr::call(Fn::add, {a, b}); }
Expr relu(const Expr& x) { return Expr::call(Fn::relu, {x}); }

Operand activation(DType dtype = DType::f16, const Sizes& shape = kShape) { return new_operand(dtype, shape, 0); }

Operand callers(Memory::Kind kind, const Sizes& shape = kShape) {
  return dense_operand(std::make_shared<Memory>(Memory{.kind = kind}), DType::f16, shape);
}

/// 0, 1, 2 and so on, in f32.
Operand ramp(int64_t count) {
  Tensor values(DType::f32, {count});
  for (int64_t i = 0; i < count; ++i) values.data<float>()[i] = static_cast<float>(i);
  return constant_operand(values);
}

std::optional<LibraryEpilogue> match(const Expr& expr, std::vector<Operand> operands = {},
                                     const Operand& y = activation()) {
  for (Operand& operand : operands) operand = operand.broadcast_like(y);
  return match_library_epilogue({expr, operands, y});
}

std::vector<float> values_of(const Operand& constant) {
  const Tensor values = constant.memory->pack().to(DType::f32);
  return {values.data<float>(), values.data<float>() + values.count()};
}

TEST(LibraryEpilogue, BareSumsArePlain) { EXPECT_TRUE(match(in(0)).value().is_plain()); }

TEST(LibraryEpilogue, FindsBiasAndResidualInAnyOrder) {
  const Operand residual = activation();
  for (const Expr& sum :
       {add(add(in(0), in(1)), in(2)), add(in(1), add(in(2), in(0))), add(add(in(2), in(1)), in(0))}) {
    const LibraryEpilogue found = match(relu(sum), {ramp(8), residual}).value();
    EXPECT_TRUE(found.relu);
    EXPECT_EQ(found.bias.value().shape, Sizes{8});
    EXPECT_EQ(found.residual.value().memory, residual.memory);
    EXPECT_FALSE(match(sum, {residual, ramp(8)}).value().relu);
  }
}

TEST(LibraryEpilogue, TellsThemApartInASingleRow) {
  const Operand residual = activation(DType::f16, {1, 8});
  const auto found = match(add(add(in(0), in(1)), in(2)), {residual, ramp(8)}, activation(DType::f16, {1, 8})).value();
  EXPECT_TRUE(found.bias.value().is_constant());
  EXPECT_EQ(found.residual.value().memory, residual.memory);
}

TEST(LibraryEpilogue, AMaximumWithZeroIsARelu) {
  EXPECT_TRUE(match(Expr::call(Fn::max, {in(0), Expr::real(0, DType::f32)})).value().relu);
  EXPECT_TRUE(match(Expr::call(Fn::max, {Expr::real(0, DType::f32), in(0)})).value().relu);
  EXPECT_FALSE(match(Expr::call(Fn::max, {in(0), Expr::real(1, DType::f32)})));
}

TEST(LibraryEpilogue, PacksAConstantBiasInTheOutputsType) {
  const Operand strided = ramp(20).viewed({{8}, {2}, 3});
  const Operand half = match(add(in(0), in(1)), {strided}).value().bias.value();
  EXPECT_EQ(half.dtype, DType::f16);
  EXPECT_EQ(half.memory->pack().dtype(), DType::f16);
  EXPECT_EQ(values_of(half), (std::vector<float>{3, 5, 7, 9, 11, 13, 15, 17}));

  const Operand wide = match(add(in(0), in(1)), {strided}, activation(DType::f32)).value().bias.value();
  EXPECT_EQ(wide.dtype, DType::f32);
  EXPECT_NE(wide.memory->packing, half.memory->packing);

  const Operand scalar = ramp(4).viewed({{1}, {1}, 2});
  EXPECT_EQ(values_of(match(add(in(0), in(1)), {scalar}).value().bias.value()), std::vector<float>(8, 2));
}

TEST(LibraryEpilogue, TakesAComputedBiasOnlyAsItIs) {
  const Expr sum = add(in(0), in(1));
  const Operand row = activation(DType::f16, {32});
  EXPECT_EQ(match(sum, {row.viewed({{8}, {1}, 8})}).value().bias.value().offset, 8);
  EXPECT_FALSE(match(sum, {row.viewed({{8}, {1}, 3})}));
  EXPECT_FALSE(match(sum, {row.viewed({{8}, {2}, 0})}));
  EXPECT_FALSE(match(sum, {activation(DType::f32, {8})}));
}

TEST(LibraryEpilogue, RefusesOtherArithmetic) {
  const std::vector operands{ramp(8), activation(), activation()};
  EXPECT_FALSE(match(add(relu(add(in(0), in(1))), in(2)), operands));
  EXPECT_FALSE(match(Expr::call(Fn::mul, {in(0), in(1)}), operands));
  EXPECT_FALSE(match(add(in(0), Expr::real(1, DType::f32))));
  EXPECT_FALSE(match(add(in(0), in(0))));
  EXPECT_FALSE(match(add(in(1), in(2)), operands));
  EXPECT_FALSE(match(add(add(in(0), in(1)), in(1)), operands));
  EXPECT_FALSE(match(add(add(in(0), in(2)), in(3)), operands));
  EXPECT_FALSE(match(add(add(in(0), in(1)), add(in(2), in(3))), operands));
}

TEST(LibraryEpilogue, RefusesTheCallersMemory) {
  EXPECT_FALSE(match(in(0), {}, callers(Memory::Kind::output)));
  EXPECT_FALSE(match(add(in(0), in(1)), {callers(Memory::Kind::input)}));
  EXPECT_FALSE(match(add(in(0), in(1)), {callers(Memory::Kind::input, {8})}));
}

TEST(LibraryEpilogue, NeedsEvenRowsOfOneType) {
  const Expr sum = add(in(0), in(1));
  const Operand channels_first = new_operand(DType::f16, {2, 8, 3, 5}, 0).moved_last(1);
  EXPECT_FALSE(match(in(0), {}, channels_first));
  EXPECT_FALSE(match(in(0), {}, activation(DType::i32)));
  EXPECT_FALSE(match(sum, {channels_first}));
  EXPECT_FALSE(match(sum, {activation(DType::f32)}));
  EXPECT_FALSE(match(sum, {activation(DType::f16, {2, 1, 1, 8})}));
  const Operand padded = new_operand(DType::f16, {2, 3, 5, 17}, 0, 3, true);
  EXPECT_TRUE(match(sum, {padded}, padded).value().residual);
}

}  // namespace
}  // namespace burnish::cuda
