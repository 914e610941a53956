// Element types, and short vectors of them that load and store as one access.
// NVRTC compiles these headers with every function a device function, and with no standard or CUDA header.
#pragma once

#define INLINE __forceinline__
#define UNROLL _Pragma("unroll")

namespace burnish::kernel {

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <bool Condition, class A, class B>
struct Choose {
  using Type = A;
};
template <class A, class B>
struct Choose<false, A, B> {
  using Type = B;
};
template <bool Condition, class A, class B>
using If = typename Choose<Condition, A, B>::Type;

template <class A, class B>
constexpr auto ceil_div(A a, B b) {
  return (a + b - 1) / b;
}
constexpr int least(int a, int b) { return a < b ? a : b; }
constexpr int most(int a, int b) { return a > b ? a : b; }

/// The 16-bit floats are only stored. Two of them make a word, low half first.
struct half {
  unsigned short bits;

  static INLINE float unpack(unsigned word, int i) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<unsigned short>(word >> 16 * i)));
    return value;
  }
  static INLINE unsigned pack(float low, float high) {
    unsigned word;
#if BURNISH_FEATURES >= 80
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
#else
    asm("{ .reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h}; }"
        : "=r"(word)
        : "f"(low), "f"(high));
#endif
    return word;
  }
};

struct bfloat16 {
  unsigned short bits;

  static INLINE float unpack(unsigned word, int i) { return __uint_as_float(i ? word & 0xffff0000u : word << 16); }
  static INLINE unsigned pack(float low, float high) {
#if BURNISH_FEATURES >= 80
    unsigned word;
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
    return word;
#else
    return round(low) | round(high) << 16;
#endif
  }
  static INLINE unsigned round(float value) {
    const unsigned bits = __float_as_uint(value);
    return value != value ? 0x7fffu : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
  }
};

/// E4M3, which saturates. Two of them make a 16-bit word.
struct float8 {
  unsigned char bits;

  static INLINE float unpack(unsigned word, int i) {
#if BURNISH_FEATURES >= 89
    unsigned halves;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(static_cast<unsigned short>(word)));
    return half::unpack(halves, i);
#else
    // With its bits moved into place, it is a half that is 256 times too small.
    const unsigned code = word >> 8 * i, magnitude = code & 0x7f;
    return half::unpack((code & 0x80) << 8 | (magnitude == 0x7f ? 0x7fff : magnitude << 7), 0) * 256;
#endif
  }
  static INLINE unsigned pack(float low, float high) {
#if BURNISH_FEATURES >= 89
    unsigned short word;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(word) : "f"(low), "f"(high));
    return word;
#else
    return round(low) | round(high) << 8;
#endif
  }
  static INLINE unsigned round(float value) {
    const float size = fminf(fabsf(value), 448);
    const unsigned bits = __float_as_uint(size) - (120u << 23), sign = __float_as_uint(value) >> 31 << 7;
    if (value != value) return 0x7f;
    return sign | (size < 1.f / 64 ? __float2uint_rn(size * 512) : (bits + 0x7ffffu + (bits >> 20 & 1)) >> 20);
  }
};

template <class T>
constexpr bool kNarrow = kSame<T, half> || kSame<T, bfloat16> || kSame<T, float8>;

/// The type that arithmetic on a stored T is done in.
template <class T>
using Wide = If<kNarrow<T>, float, T>;

/// `value` as it would be after being stored as a T.
template <class T>
INLINE float rounded(float value) {
  return T::unpack(T::pack(value, 0), 0);
}

template <class T>
constexpr bool kByte = kSame<T, signed char> || kSame<T, unsigned char>;

/// The same as a cast, but for a byte on a part of the multiprocessor that is several times faster.
template <class T>
INLINE float as_float(T value) {
  if constexpr (!kByte<T>) return value;
  constexpr unsigned kShift = kSame<T, signed char> ? 128 : 0;
  return __uint_as_float((static_cast<unsigned char>(value) ^ kShift) | 0x4b000000u) - (8388608.f + kShift);
}

/// Rounds two floats to bytes, saturating, and puts them below the two at the bottom of `above`.
template <class T>
INLINE unsigned pack_bytes(float low, float high, unsigned above) {
  const int a = __float2int_rn(high), b = __float2int_rn(low);
  if constexpr (kSame<T, signed char>)
    asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(above) : "r"(a), "r"(b));
  else
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(above) : "r"(a), "r"(b));
  return above;
}

/// Narrow floats and bytes stay packed in words until they are used, so that nothing waits for a load early.
template <class T, int V>
struct alignas(least(16, sizeof(T) * V)) Vec {
  static constexpr bool kPacked = kNarrow<T> || kByte<T>;
  static constexpr int kBits = 8 * sizeof(T), kEach = kPacked ? least(V, 32 / kBits) : 1, kWords = ceil_div(V, kEach);
  template <int Bits>
  using Bitwise = If<Bits == 8, unsigned char, If<Bits == 16, unsigned short, unsigned>>;
  using Word = If<kPacked, Bitwise<kEach * kBits>, T>;
  Word words[kWords];

  INLINE Wide<T> operator[](int i) const {
    if constexpr (kNarrow<T>)
      return T::unpack(words[i / kEach] >> i % kEach / 2 * 16, i % 2);
    else
      return stored(i);
  }

  /// Floats become bytes by rounding to nearest and saturating.
  template <class U>
  static INLINE Vec of(const U (&values)[V]) {
    Vec result{};
    if constexpr (kNarrow<T> || (kByte<T> && kSame<U, float>)) {
      UNROLL for (int i = (V - 1) / 2 * 2; i >= 0; i -= 2) {
        const float low = values[i], high = V > 1 ? values[(i + 1) % V] : 0;
        Word& word = result.words[i / kEach];
        if constexpr (kNarrow<T>)
          word |= T::pack(low, high) << i % kEach * kBits;
        else
          word = pack_bytes<T>(low, high, word);
      }
    } else {
      UNROLL for (int i = 0; i < V; ++i) result.put(i, values[i]);
    }
    return result;
  }

  /// Element i as it is stored.
  INLINE T stored(int i) const {
    if constexpr (kNarrow<T>)
      return {static_cast<Bitwise<kBits>>(words[i / kEach] >> i % kEach * kBits)};
    else if constexpr (kByte<T>)
      return static_cast<T>(words[i / kEach] >> i % kEach * kBits);
    else
      return words[i];
  }

  /// Sets element i of a vector that was zero there.
  INLINE void put(int i, T value) {
    if constexpr (kNarrow<T>)
      words[i / kEach] |= static_cast<unsigned>(value.bits) << i % kEach * kBits;
    else if constexpr (kByte<T>)
      words[i / kEach] |= static_cast<unsigned>(static_cast<unsigned char>(value)) << i % kEach * kBits;
    else
      words[i] = value;
  }
};

template <class To, class From>
INLINE void bit_copy(To& to, const From& from) {
  static_assert(sizeof to == sizeof from);
  memcpy(&to, &from, sizeof to);
}

template <class T>
INLINE T infinity() {
  return __uint_as_float(0x7f800000u);
}

}  // namespace burnish::kernel
