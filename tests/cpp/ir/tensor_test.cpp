#include <cmath>
#include <cstring>

#include "base/dtype.h"
#include "base/indexing.h"
#include "checks.h"

namespace burnish::testing {
namespace {

Values through(DType dtype, const Values& values) { return values_of(tensor_of({std::ssize(values)}, values, dtype)); }

TEST(Tensor, RejectsImpossibleShapes) {
  EXPECT_ERROR(Tensor(DType::f32, {2, -1}), "negative size");
  EXPECT_ERROR(Tensor(DType::f32, {1LL << 40, 1LL << 40}), "too many elements");
  EXPECT_ERROR(Tensor(DType::f32, {0, 1LL << 40, 1LL << 40}), "too many elements");
  EXPECT_ERROR(ramp({2, 3}).reshaped({4}), "cannot reshape 2x3 (6 elements) to 4");
  EXPECT_ERROR(ramp({2, 3}).copy_from(ramp({3, 2})), "3x2");
  EXPECT_ERROR(Tensor::view(nullptr, DType::f32, {2, 3}, {}, {1}), "needs 2 strides");
}

TEST(Tensor, NeverReadsDeviceMemoryOnTheHost) {
  float value = 0;
  EXPECT_ERROR(Tensor::view(&value, DType::f32, {1}, Device::cuda(1)).to(DType::f64), "cuda:1");
  EXPECT_ERROR(Tensor().to(DType::f64), "no memory");
}

TEST(Tensor, SharesOnlyWhatIsContiguous) {
  const Tensor matrix = ramp({2, 3}), transposed = permute(matrix, Sizes{1, 0});
  EXPECT_EQ(reinterpret_cast<uintptr_t>(matrix.data()) % 64, 0);
  EXPECT_EQ(matrix.reshaped({6}).data(), matrix.data());
  EXPECT_TRUE(restride(matrix, {1, 3}, {77, 1}).is_contiguous());
  EXPECT_FALSE(transposed.is_contiguous());
  EXPECT_EQ(values_of(transposed.reshaped({6})), (Values{0, 3, 1, 4, 2, 5}));
}

TEST(Tensor, TransposesMatricesOfPartialTilesWhileConverting) {
  const int64_t rows = 331, columns = 203;
  const Values result = values_of(permute(ramp({2, rows, columns}, 0, DType::i32), Sizes{0, 2, 1}).to(DType::f32));
  Values expected;
  for (int64_t matrix = 0; matrix < 2; ++matrix)
    for (int64_t column = 0; column < columns; ++column)
      for (int64_t row = 0; row < rows; ++row) expected.push_back((matrix * rows + row) * columns + column);
  EXPECT_TRUE(result == expected);
}

TEST(Conversion, NarrowFloatsRoundToEven) {
  EXPECT_EQ(through(DType::f16, {2049, 2051, 65519, 65520, -1e9, 0x1p-24, 0x1p-25, 0x3p-25}),
            (Values{2048, 2052, 65504, kInf, -kInf, 0x1p-24, 0, 0x1p-23}));
  EXPECT_EQ(through(DType::bf16, {257, 259, -3.4e38, 1e300}), (Values{256, 260, -kInf, kInf}));
  EXPECT_EQ(through(DType::f8e4m3, {17, 19, 448, 1000, -kInf, 0x1p-9, 0x1p-10, 0x1.fp-7}),
            (Values{16, 20, 448, 448, -448, 0x1p-9, 0, 0x1p-6}));
}

TEST(Conversion, DoublesAreRoundedOnce) {
  EXPECT_EQ(through(DType::f16, {2049 + 1e-9, 2051 - 1e-9}), (Values{2050, 2050}));
  EXPECT_EQ(through(DType::bf16, {257 + 1e-9}), Values{258});
}

TEST(Conversion, EveryNarrowFloatSurvivesWidening) {
  for (const auto& [dtype, nans] : {std::pair(DType::f16, 2046), {DType::bf16, 254}, {DType::f8e4m3, 2}}) {
    const size_t size = size_of(dtype);
    const Tensor codes = ramp({1 << (8 * size)}, 0, size == 1 ? DType::u8 : DType::u16);
    const Tensor wide = Tensor::view(codes.data(), dtype, codes.shape()).to(DType::f32), back = wide.to(dtype);
    const Values again = values_of(back);
    int nans_found = 0, changed = 0;
    for (int64_t i = 0; i < std::ssize(again); ++i) {
      if (std::isnan(wide.data<float>()[i])) {
        nans_found += std::isnan(again[i]);
      } else {
        changed += std::memcmp(element_address(back, i), element_address(codes, i), size) != 0;
      }
    }
    EXPECT_EQ(nans_found, nans) << to_string(dtype);
    EXPECT_EQ(changed, 0) << to_string(dtype);
  }
}

TEST(Conversion, FloatsSaturateAndIntegersWrap) {
  EXPECT_EQ(through(DType::i8, {-1.9, 1.9, 300, -kInf, kNan}), (Values{-1, 1, 127, -128, 0}));
  EXPECT_EQ(through(DType::u8, {-3, 255.5}), (Values{0, 255}));
  EXPECT_EQ(through(DType::boolean, {0, -0.0, 0.1, kNan}), (Values{0, 0, 1, 1}));
  EXPECT_EQ(*tensor_of({}, {0x1p63}, DType::i64).data<int64_t>(), INT64_MAX);
  EXPECT_EQ(values_of(tensor_of({2}, {257, -1}, DType::i32).to(DType::u8)), (Values{1, 255}));
  uint8_t bytes[] = {0, 2};
  EXPECT_EQ(values_of(Tensor::view(bytes, DType::boolean, {2})), (Values{0, 1}));
}

TEST(DType, NamesReadBack) {
  for (int i = 0; i <= static_cast<int>(DType::boolean); ++i) EXPECT_EQ(parse_dtype(to_string(DType(i))), DType(i));
  EXPECT_ERROR(parse_dtype("float"), "'float'");
}

}  // namespace
}  // namespace burnish::testing
