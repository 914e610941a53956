// Every candidate of every tactic against the reference, with the arena and the outputs poisoned.
#include "cuda/kernel_set.h"
#include "cuda/lowering.h"
#include "cuda/schedule.h"
#include "cuda/sequence.h"
#include "cuda/weights.h"
#include "gpu_test.h"
#include "support/plan_checks.h"
#include "support/tactic_cases.h"
#include "support/varying.h"

namespace burnish::testing {
namespace {

using namespace cuda;

/// As for f16, which has as many digits.
constexpr double kTf32Rounding = 0x1p-9;

const std::set<std::string> kHopperTactics{"wgmma", "split", "patches", "chain", "sparse", "lines", "attending"};

class Runner {
 public:
  Runner(const Gpu& gpu, const OpCase& test) : gpu_(gpu), test_(test), kernels_(gpu) {}

  void compile(const std::vector<Schedule>& schedules) {
    Schedule all;
    for (const Schedule& schedule : schedules) all.insert(all.end(), schedule.begin(), schedule.end());
    kernels_.compile(launches_of(all));
  }

  /// Each buffer is an allocation of its own, so that compute-sanitizer sees any overrun.
  Tensor run(const Schedule& schedule, bool chains) {
    const std::vector<const Launch*> launches = launches_of(schedule);
    const WeightStore::Placement weights = store_.place(gpu_, launches);
    std::vector<Loaded> loaded;
    loaded.reserve(launches.size());
    for (const Launch* launch : launches) loaded.push_back({launch, kernels_.function(*launch)});
    std::map<const Memory*, DeviceMemory> buffers;
    const char* output = nullptr;
    const auto resolve = [&](const Memory& memory, size_t) {
      if (memory.kind == Memory::Kind::constant) return weights.at(&memory).get();
      DeviceMemory& buffer = buffers[&memory];
      if (!buffer) {
        buffer = gpu_.allocate(memory.bytes);
        const std::string poison(memory.bytes, -1);  // NaN in every float type
        enqueue_copy(buffer.get(),
                     memory.kind == Memory::Kind::input ? test_.inputs[memory.port].data() : poison.data(),
                     memory.bytes, nullptr);
      }
      if (memory.kind == Memory::Kind::output) output = buffer.get();
      return buffer.get();
    };
    Sequence sequence(gpu_, loaded, resolve, chains);
    sequence.record();
    sequence.replay(nullptr);
    Tensor result(DType::f32, test_.graph.sizes(test_.graph.outputs[0].value));
    enqueue_copy(result.data(), output, result.bytes(), nullptr);
    synchronize(nullptr);
    return result;
  }

 private:
  const Gpu& gpu_;
  const OpCase& test_;
  KernelSet kernels_;
  WeightStore store_;
};

/// The plan by estimate, changed in one step at a time to each candidate of `tactic`.
std::vector<std::pair<std::string, saved::Plan>> plans_with(Catalogue& catalogue, const std::string& tactic_name) {
  const saved::Plan base = catalogue.choose_by_estimate();
  std::vector<std::pair<std::string, saved::Plan>> plans;
  for (int stage = 0; stage < base.stages_size(); ++stage)
    for (size_t route = 0; route < catalogue.stages()[stage].size(); ++route) {
      const Route& steps = catalogue.stages()[stage][route];
      if (std::ranges::any_of(steps, [&](const Step& step) { return catalogue.estimates(step).empty(); })) continue;
      saved::Plan plan = base;
      saved::Stage& chosen = *plan.mutable_stages(stage);
      chosen.set_route(route);
      chosen.clear_steps();
      for (const Step& step : steps) *chosen.add_steps() = catalogue.estimates(step).at(0);
      for (int index = 0; index < steps.size(); ++index) {
        const auto tactic = std::ranges::find(steps[index].tactics, tactic_name, &Tactic::name);
        if (tactic == steps[index].tactics.end()) continue;
        for (const Candidate& candidate : catalogue.candidates(*tactic)) {
          const saved::Pick pick = pick_of(*tactic, candidate);
          if (catalogue.schedule(steps[index], pick))
            *plans.emplace_back(candidate.name, plan).second.mutable_stages(stage)->mutable_steps(index) = pick;
        }
      }
    }
  return plans;
}

struct Variant {
  std::string tactic;
  /// The generation of instructions that it may use, where 0 is the GPU's own.
  int features = 0;
  /// As for `tactic_cases`, with f32 as TF32.
  DType factor = DType::f16;
  /// Whether sizes are arguments.
  bool varies = false;

  bool is_usual() const { return features == 0 && factor == DType::f16 && !varies; }
  std::string name() const {
    return tactic + (features ? "_as_sm" + std::to_string(features) : "") +
           (factor == DType::f16 ? "" : "_" + std::string(to_string(factor))) + (varies ? "_varying" : "");
  }
  friend void PrintTo(const Variant& variant, std::ostream* out) { *out << variant.name(); }
};

class GpuTactic : public GpuTest, public ::testing::WithParamInterface<Variant> {};

TEST_P(GpuTactic, EveryCandidateMatchesTheReference) {
  const auto& [tactic, features, factor, varies] = GetParam();
  const Gpu& gpu = Gpu::get(0);
  const Gpu::Scope scope(gpu);
  Target target{gpu.spec()};
  if (features >= target.gpu.arch || (kHopperTactics.contains(tactic) && !target.gpu.has_wgmma()))
    GTEST_SKIP() << "not for this GPU";
  if (features) target.gpu.features = features;
  if (!target.gpu.multiplies(factor)) GTEST_SKIP() << "not for this GPU";
  if (factor == DType::f32) target.tf32_except = std::make_shared<std::set<std::string>>();
  target.sizes_as_arguments = varies;
  size_t checked = 0;
  for (const OpCase& test : tactic_cases(factor)) {
    const bool all_vary = varies && tactic != "attending";  // which takes only its batch as an argument
    Catalogue catalogue(lower(test.graph, target, all_vary ? pretend_varying(test.graph, true) : std::vector<Axes>()),
                        &gpu);
    auto plans = plans_with(catalogue, tactic);
    if (plans.empty()) continue;
    if (!GetParam().is_usual() && plans.size() > 3)  // only a few helper functions differ
      plans = {plans.front(), plans[plans.size() / 2], plans.back()};
    std::vector<Schedule> schedules;
    schedules.reserve(plans.size());
    for (const auto& [name, plan] : plans) schedules.push_back(catalogue.schedule(plan).value());
    Runner runner(gpu, test);
    runner.compile(schedules);
    const std::vector<Tensor> expected = ir::interpret(test.graph, test.inputs);
    for (size_t i = 0; i < plans.size(); ++i, ++checked) {
      SCOPED_TRACE(test.name + ": " + plans[i].first);
      Tensor result;
      ASSERT_NO_THROW(result = runner.run(schedules[i], target.gpu.has_dependent_launch()));
      EXPECT_TRUE(matches({&result, 1}, expected, factor == DType::f32 ? kTf32Rounding : inner_rounding(test.graph)));
    }
  }
  if (checked == 0 && tactic.starts_with("cu")) GTEST_SKIP() << "the library is not installed";
  EXPECT_GT(checked, 0);
  std::cout << checked << " candidates checked\n";
}

std::vector<Variant> variants() {
  std::vector<Variant> all{{"statistics"}, {"keys"},     {"keys", 75},     {"keys", 0, DType::bf16},
                           {"cudnn"},      {"cublaslt"}, {"resident", 80}, {"tiled", 80}};
  const auto add = [&](std::initializer_list<const char*> tactics, const Variant& variant) {
    for (const char* tactic : tactics) all.emplace_back(variant).tactic = tactic;
  };
  for (const bool varies : {false, true})
    add({"resident",  "wgmma",   "split",    "patches",   "chain", "expanded", "attention",
         "normalize", "softmax", "runs",     "tiled",     "stem",  "lines",    "sparse",
         "attending", "pair",    "prologue", "depthwise", "simt",  "reduce"},
        {.varies = varies});
  add({"resident", "expanded", "attention", "tiled", "stem", "pair", "prologue"}, {.features = 75});
  add({"resident", "wgmma", "split", "patches", "chain", "expanded", "attention", "tiled", "stem", "lines", "sparse",
       "attending", "pair", "prologue"},
      {.factor = DType::bf16});
  add({"resident", "wgmma", "split", "patches", "chain", "tiled", "pair", "prologue"}, {.factor = DType::f32});
  add({"resident", "wgmma", "split", "patches", "chain", "tiled", "stem", "lines", "sparse", "depthwise", "pair"},
      {.factor = DType::i8});
  add({"resident", "wgmma", "split", "patches", "chain", "tiled", "sparse"}, {.factor = DType::f8e4m3});
  add({"resident", "tiled"}, {.features = 75, .factor = DType::i8});
  return all;
}

INSTANTIATE_TEST_SUITE_P(, GpuTactic, ::testing::ValuesIn(variants()),
                         [](const auto& info) { return info.param.name(); });

}  // namespace
}  // namespace burnish::testing
