// The steps for each operator. Each function plans the planner's node in hand, whose output is not empty.
#pragma once

#include "cpu/planner.h"
#include "ir/ops/attention.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/movement.h"
#include "ir/ops/normalize.h"
#include "ir/ops/ordered.h"
#include "ir/ops/pool.h"
#include "ir/ops/product.h"
#include "ir/ops/reduce.h"
#include "ir/ops/resize.h"
#include "ir/ops/sample.h"
#include "ir/ops/view.h"

namespace burnish::cpu {

// For any type.
void lower(Planner& planner, const ir::ViewOp& op);
void lower(Planner& planner, const ir::Concat& op);
void lower(Planner& planner, const ir::Pad& op);
void lower(Planner& planner, const ir::Elementwise& op);
void lower(Planner& planner, const ir::TopK& op);
/// Runs the operator's reference implementation, whatever it is.
void lower_to_reference(Planner& planner);
/// The same on only the real rows, for a node that is no view and whose output has `Planner::real_rows`.
void lower_real_rows(Planner& planner);

// For nodes that work in f32 and have no empty input.
void lower(Planner& planner, const ir::Conv& op);
void lower(Planner& planner, const ir::MatMul& op);
void lower(Planner& planner, const ir::Pool& op);
void lower(Planner& planner, const ir::AdaptivePool& op);
void lower(Planner& planner, const ir::Resize& op);
void lower(Planner& planner, const ir::SamplingOp& op);
void lower(Planner& planner, const ir::Reduce& op);
void lower(Planner& planner, const ir::Softmax& op);
void lower(Planner& planner, const ir::Normalize& op);
void lower(Planner& planner, const ir::Attention& op);

/// Adds a step that computes `expr`. An input may be `output` itself.
void emit_expression(Planner& planner, const ir::Expr& expr, std::vector<Place> inputs, const Place& output);

}  // namespace burnish::cpu
