#include "engine/profile.h"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "base/lists.h"
#include "base/message.h"
#include "burnish/profile.h"
#include "engine/engine.h"
#include "engine/segments.h"

namespace burnish {
namespace {

/// In microseconds. A GPU needs some work to raise its clocks.
constexpr double kWarmUp = 50e3, kDuration = 500e3;

std::optional<double> fraction_of_limit(double work, double limit, double microseconds) {
  if (work <= 0 || limit <= 0 || microseconds <= 0) return std::nullopt;
  return work / (limit * microseconds);
}

engine::Timeline time_steps(const Engine::Impl& engine, std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                            Stream stream) {
  engine::Timeline timeline;
  if (engine.segments) {
    engine.segments->run(engine, inputs, stream, &timeline);
    return timeline;
  }
  const engine::ShapedPlanPtr plan = engine.plan_for(inputs);
  return {plan->steps, plan->plan->profile(inputs, outputs, stream)};
}

}  // namespace

std::vector<ProfiledStep> engine::rate_steps(std::span<const Step> steps, std::span<const double> microseconds,
                                             const plan::Backend& backend) {
  const double sum = std::reduce(microseconds.begin(), microseconds.end());
  std::vector<ProfiledStep> rated;
  rated.reserve(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    const plan::Limits limits = backend.limits(steps[i].precision);
    rated.push_back({steps[i], sum > 0 ? microseconds[i] / sum : 0,
                     fraction_of_limit(steps[i].operations, limits.operations, microseconds[i]),
                     fraction_of_limit(steps[i].bytes, limits.bytes, microseconds[i])});
  }
  return rated;
}

Profile profile(const Engine& engine, std::span<const Tensor> inputs, std::optional<int> runs, Stream stream) {
  if (runs && *runs < 1) fail("a profile needs at least one run, not {}", *runs);
  if (const auto& segments = engine.impl().segments; segments && segments->bounded())
    return profile(*segments->bounded(), inputs, runs, stream);
  const Context context(engine);
  // This checks the inputs, so that an error names the one at fault.
  std::vector<Tensor> outputs = context.run(inputs, stream), resident;
  for (Tensor& output : outputs) output = context.to_device(output, stream);
  for (const Tensor& input : inputs) resident.push_back(context.to_device(input, stream));

  const auto time_call = [&] {
    const auto start = std::chrono::steady_clock::now();
    context.run(resident, outputs, stream);
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  };
  double call = 0;
  for (double spent = 0; spent < kWarmUp; spent += call) call = time_call();
  Profile result{.device = fmt::format("{} ({})", to_string(engine.device()), engine.device_name()),
                 .runs = runs.value_or(static_cast<int>(std::clamp(kDuration / call, 5.0, 50.0)))};

  // The two kinds of run take turns, so that changes in clocks and load touch both alike.
  const std::vector<Step> steps = time_steps(engine.impl(), resident, outputs, stream).steps;
  std::vector<double> calls;
  std::vector<std::vector<double>> samples(steps.size());
  for (int run = 0; run < result.runs; ++run) {
    // A GPU profiles in an arena of its own, which has pushed the usual one out of the cache.
    if (engine.device().is_cuda()) time_call();
    calls.push_back(time_call());
    const std::vector<double> times = time_steps(engine.impl(), resident, outputs, stream).microseconds;
    for (size_t i = 0; i < samples.size(); ++i) samples[i].push_back(times.at(i));
  }

  std::vector<double> times(samples.size());
  std::ranges::transform(samples, times.begin(), median);
  for (const ProfiledStep& step : engine::rate_steps(steps, times, *engine.impl().backend))
    result.steps.push_back({step, times[result.steps.size()]});
  result.sum_microseconds = std::reduce(times.begin(), times.end());
  result.unprofiled_microseconds = median(calls);
  return result;
}

}  // namespace burnish
