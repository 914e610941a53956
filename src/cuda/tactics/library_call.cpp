#include "cuda/tactics/library_call.h"

#include <numeric>

#include "cuda/tactics/tactics.h"

namespace burnish::cuda {

bool suits_libraries(const Operand& x, const Operand& w, const Operand& y) {
  return (x.dtype == DType::f16 || x.dtype == DType::f32) && w.dtype == x.dtype && !x.is_callers() && !w.is_callers() &&
         x.count() > 0 && w.count() > 0 && y.count() > 0;
}

bool suits_libraries(const ConvProblem& problem) {
  return !problem.joined && !problem.pool && suits_libraries(problem.main.x, problem.main.w, problem.epilogue.y);
}

int64_t alignment_of(const Operand& operand) { return std::gcd(Argument::of(operand).byte_offset, 256); }

std::optional<LibraryCall> LibraryCall::fused(const Target& target, const Operand& x, const Operand& w,
                                              const Epilogue& epilogue) {
  std::optional<LibraryEpilogue> output = match_library_epilogue(epilogue);
  if (!output) return std::nullopt;
  return LibraryCall{x, w, std::move(*output), target.workspace};
}

std::optional<LibraryCall> LibraryCall::staged(const Target& target, const Operand& x, const Operand& w,
                                               const Epilogue& epilogue, DType dtype) {
  const Operand sums = new_operand(dtype, epilogue.y.shape, 0);
  if (sums.memory->bytes > target.workspace) return std::nullopt;
  return LibraryCall{x, w, {sums}, target.workspace - sums.memory->bytes, epilogue};
}

std::vector<Launch> LibraryCall::launches(const Target& target, HandlePool& handles, LibraryPlan plan) const {
  Launch launch;
  std::vector<void * LibraryAddresses::*> roles;
  const auto pass = [&](const Operand& operand, void* LibraryAddresses::* role) {
    launch.arguments.push_back(Argument::of(operand));
    roles.push_back(role);
  };
  pass(x, &LibraryAddresses::x);
  pass(w, &LibraryAddresses::w);
  pass(output.y, &LibraryAddresses::y);
  if (output.bias) pass(*output.bias, &LibraryAddresses::bias);
  if (output.residual) pass(*output.residual, &LibraryAddresses::residual);
  if (plan.workspace > 0)
    pass(new_operand(DType::u8, {static_cast<int64_t>(plan.workspace)}, 0), &LibraryAddresses::workspace);
  launch.call = [&handles, roles, plan = std::move(plan)](std::span<void* const> pointers, Stream stream) {
    LibraryAddresses addresses;
    for (size_t i = 0; i < roles.size(); ++i) addresses.*roles[i] = pointers[i];
    handles.enqueue(plan, addresses, stream);
  };

  std::vector<Launch> result{std::move(launch)};
  if (finish) {
    std::vector<Operand> inputs{output.y};
    inputs.insert(inputs.end(), finish->operands.begin(), finish->operands.end());
    const std::vector<Launch> rest = elementwise(target, finish->expr, inputs, finish->y).front().launches();
    result.insert(result.end(), rest.begin(), rest.end());
  }
  return result;
}

}  // namespace burnish::cuda
