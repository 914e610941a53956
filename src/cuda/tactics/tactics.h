// Every tactic. Each gives no candidates for a problem that it does not handle.
#pragma once

#include <vector>

#include "cuda/tactic.h"
#include "cuda/tactics/problems.h"
#include "ir/ops/indexed.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalize.h"
#include "ir/ops/ordered.h"
#include "ir/ops/reduce.h"
#include "ir/ops/sample.h"
#include "ir/ops/select_boxes.h"

namespace burnish::cuda {

/// Small problems on tensor cores, at the least latency: a block holds its weights in registers before its input
/// exists.
Candidates conv_resident(const Target& target, const ConvProblem& problem);
/// Two such problems that are pointwise, of which the second is narrow, with no wait between them.
Candidates conv_resident_pair(const Target& target, const ChainProblem& problem);
/// Whether that takes the problem.
bool fits_resident_pair(const Target& target, const ChainProblem& problem);
/// One such problem, whose blocks compute their input as they load it.
Candidates conv_resident_prologue(const Target& target, const PrologueProblem& problem);
/// Whether that may have a candidate.
bool suits_resident_prologue(const Target& target, const PrologueProblem& problem);
/// Large problems on Hopper: a persistent implicit GEMM on the copy engine and wgmma.
Candidates conv_wgmma(const Target& target, const ConvProblem& problem);
/// The same for problems with few tiles, where a cluster splits each sum.
Candidates conv_wgmma_split(const Target& target, const ConvProblem& problem);
/// The persistent one for 2:4 sparse weights of 16 or 8 bits, on sparse tensor cores.
Candidates conv_wgmma_sparse(const Target& target, const ConvProblem& problem);
/// Narrow layers of stride 1 on Hopper, perhaps with a 2 x 2 max pool: each pixel is loaded once for all taps.
Candidates conv_wgmma_patches(const Target& target, const ConvProblem& problem);
/// Whether that has any candidate.
bool fits_patches(const Target& target, const ConvProblem& problem);
/// Two products on Hopper, of which the second is narrow, with no trip through memory between them.
Candidates conv_wgmma_chain(const Target& target, const ChainProblem& problem);
/// Whether that takes the problem.
bool fits_chain(const Target& target, const ChainProblem& problem);
/// Any problem on any chip's tensor cores: an implicit GEMM on mma.sync.
Candidates conv_tiled(const Target& target, const ConvProblem& problem);
/// A first layer of up to four channels, read in any layout and type, with its max pool.
Candidates conv_stem(const Target& target, const ConvProblem& problem);
/// The same on Hopper's wgmma, for problems that `is_stem` takes.
Candidates conv_wgmma_stem(const Target& target, const ConvProblem& problem);
/// Whether `conv_stem` takes the problem.
bool is_stem(const Target& target, const ConvProblem& problem);
Candidates conv_depthwise(const Target& target, const ConvProblem& problem);
Candidates conv_expanded(const Target& target, const ExpandedProblem& problem);
/// Any single convolution or product, in any type and layout, without tensor cores.
Candidates conv_simt(const Target& target, const ConvProblem& problem);
Candidates matmul_simt(const Target& target, const MatMulProblem& problem);

Candidates conv_cudnn(const Target& target, const ConvProblem& problem);
Candidates conv_cublaslt(const Target& target, const ConvProblem& problem);
Candidates matmul_cublaslt(const Target& target, const MatMulProblem& problem);

/// `expr` of `inputs`, which broadcast to `y`. The first candidate is a sound choice without timing.
Candidates elementwise(const Target& target, const ir::Expr& expr, const std::vector<Operand>& inputs,
                       const Operand& y);
/// Copies between any layouts and types.
Candidates copy(const Target& target, const Operand& x, const Operand& y);
Candidates pool(const Target& target, const PoolProblem& problem);
Candidates resize(const Target& target, const ir::Resize& op, const Operand& x, const Operand& y);
Candidates grid_sample(const Target& target, const ir::GridSample& op, const std::vector<Operand>& inputs,
                       const Operand& y);
Candidates roi_align(const Target& target, const ir::RoiAlign& op, const std::vector<Operand>& inputs,
                     const Operand& y);
Candidates reduce(const Target& target, const ir::Reduce& op, const Operand& x, const Operand& y);
/// For floats, where the innermost axis is among those reduced.
Candidates reduce_runs(const Target& target, const ir::Reduce& op, const Operand& x, const Operand& y);
/// The type in kernels/reducers.cuh for that reduction of `dtype`.
std::string reducer_source(ir::ReduceKind kind, DType dtype);
/// `zeros_empty_rows` is as for attention.
Candidates softmax(const Target& target, const ir::Softmax& op, const Operand& x, const Operand& y,
                   bool zeros_empty_rows);
Candidates normalize(const Target& target, const ir::Normalize& op, const std::vector<Operand>& inputs,
                     const Operand& y);
Candidates statistics(const Target& target, const StatisticsProblem& problem);
/// For q, k and v in one 16-bit float, in whole vectors in our own memory.
Candidates attention(const Target& target, const AttentionProblem& problem);
/// The same for few queries and fixed lengths, where the warps of a block split the keys.
Candidates attention_split(const Target& target, const AttentionProblem& problem);
/// Whether `attention` takes heads of that size.
bool fits_one_kernel(const Target& target, const AttentionProblem& problem);
/// Many sequences of up to 128 and heads of 64 on Hopper, whose queries, keys and values then never reach memory.
Candidates product_attention(const Target& target, const AttendingProblem& problem);
/// Whether that takes the problem.
bool fits_product_attention(const Target& target, const AttendingProblem& problem);
Candidates top_k(const Target& target, const ir::TopK& op, const Operand& x, const Operand& y);
Candidates find_true(const Target& target, const Operand& x, const Operand& y);
Candidates running_sum(const Target& target, const ir::CumSum& op, const Operand& x, const Operand& y);
Candidates suppress(const Target& target, const ir::NonMaxSuppression& op, const std::vector<Operand>& inputs,
                    const Operand& y);
/// For scores that are not empty, and room for at least one box.
Candidates select_boxes(const Target& target, const ir::SelectBoxes& op, const std::vector<Operand>& inputs,
                        const Operand& y);
/// Applies the updates to `y`, which already holds input 0.
Candidates scatter(const Target& target, const ir::Scatter& op, const std::vector<Operand>& inputs, const Operand& y);
Candidates gather_elements(const Target& target, const ir::GatherElements& op, const std::vector<Operand>& inputs,
                           const Operand& y);
Candidates pad(const Target& target, const ir::Pad& op, const std::vector<Operand>& inputs, const Operand& y);
Candidates gather(const Target& target, const ir::Gather& op, const std::vector<Operand>& inputs, const Operand& y);

}  // namespace burnish::cuda
