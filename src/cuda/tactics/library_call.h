// What a call to cuDNN and a call to cuBLASLt have in common: the problems they take, and the launches around them.
#pragma once

#include "cuda/tactic.h"
#include "cuda/tactics/library_epilogue.h"
#include "cuda/tactics/library_handles.h"

namespace burnish::cuda {

/// Whether these are factors of one type, f16 or f32, in our own memory, with something to sum and to write.
bool suits_libraries(const Operand& x, const Operand& w, const Operand& y);
bool suits_libraries(const ConvProblem& problem);

/// The largest power of two, up to that of memory itself, that an operand's address is a multiple of.
int64_t alignment_of(const Operand& operand);

/// A product of `x` and `w` as a library sees it.
struct LibraryCall {
  Operand x, w;
  LibraryEpilogue output;
  /// The most that the library may use.
  size_t workspace = 0;
  /// If set, the library writes bare sums to scratch memory, and a kernel of ours applies this to them.
  std::optional<Epilogue> finish;

  /// The library applies the epilogue and writes its `y`. Nothing if it cannot.
  static std::optional<LibraryCall> fused(const Target& target, const Operand& x, const Operand& w,
                                          const Epilogue& epilogue);
  /// The library writes sums of type `dtype`. Nothing if they take more scratch memory than the target allows.
  static std::optional<LibraryCall> staged(const Target& target, const Operand& x, const Operand& w,
                                           const Epilogue& epilogue, DType dtype);

  /// A candidate's name, given the library's own for the algorithm.
  std::string name(const std::string& algorithm) const { return finish ? algorithm + "+epilogue" : algorithm; }
  std::vector<Launch> launches(const Target& target, HandlePool& handles, LibraryPlan plan) const;
};

}  // namespace burnish::cuda
