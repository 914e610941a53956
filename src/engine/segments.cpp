#include "engine/segments.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/indexing.h"
#include "base/message.h"
#include "burnish/interrupt.h"
#include "ir/ops/control.h"

namespace burnish::engine {
namespace {

using ir::ValueId;
using Tensors = std::span<const Tensor>;
using Values = std::span<const ValueId>;

/// A branch need not be valid at the sizes at which it is not taken, and is then left untuned.
Symbols segment_symbols(const ir::Graph& graph, const Symbols& known) {
  Symbols symbols, open;
  ir::Bindings smallest, largest;
  for (const std::string& name : input_symbols(graph)) {
    const Symbol& symbol = symbols[name] = known.contains(name) ? known.at(name) : Symbol{};
    open[name] = {};
    if (symbol.bounds.max == Bounds::unbounded) continue;
    smallest[name] = symbol.bounds.min;
    largest[name] = symbol.bounds.max;
  }
  try {
    for (const ir::Bindings& sizes : {example_sizes(symbols), smallest, largest})
      if (!sizes.empty()) ir::specialize(graph, sizes);
  } catch (const Error&) {
    return open;
  }
  return symbols;
}

Tensor upload(plan::Backend& backend, const Tensor& tensor, Stream stream) {
  if (tensor.device() == backend.device()) return tensor;
  Tensor result = backend.allocate(tensor.dtype(), tensor.shape(), stream);
  copy_strided(backend, tensor, result, stream);
  return result;
}

int64_t read_count(plan::Backend& backend, const Tensor& count, Stream stream) {
  int64_t value = 0;
  backend.copy(count, Tensor::view(&value, DType::i64, {}), stream);
  if (value < 0) fail("a size that it computes is {}, but cannot be negative", value);
  return value;
}

Tensor trimmed(const Tensor& x, const Sizes& sizes) {
  const auto fits = [](int64_t size, int64_t whole) { return size >= 0 && size <= whole; };
  if (!std::ranges::equal(sizes, x.shape(), fits))
    fail("cannot take {} from {}", shape_text(sizes), shape_text(x.shape()));
  return restride(x, sizes, x.strides());
}

/// One position of the first axis, without that axis.
Tensor pick(const Tensor& x, int64_t index) {
  return restride(x, {x.shape().begin() + 1, x.shape().end()}, {x.strides().begin() + 1, x.strides().end()},
                  index * x.strides()[0]);
}

ProfilerCallback recorder(Timeline* timeline, size_t segment) {
  if (!timeline) return {};
  return [timeline, segment, position = size_t{0}](const ProfiledStep& step, double microseconds) mutable {
    const auto [place, is_new] =
        timeline->places.try_emplace({segment, position++, step.tactic}, timeline->steps.size());
    if (is_new) {
      timeline->steps.push_back({step.layers, step.tactic, step.precision});
      timeline->microseconds.push_back(0);
    }
    timeline->steps[place->second].operations += step.operations;
    timeline->steps[place->second].bytes += step.bytes;
    timeline->microseconds[place->second] += microseconds;
  };
}

/// What each step of a loop gives, in memory that doubles when it is full.
class Stack {
 public:
  Stack(plan::Backend& backend, Stream stream, int64_t expected)
      : backend_(backend), stream_(stream), expected_(expected) {}

  /// Where a segment may put the next one, which spares a copy.
  std::optional<Tensor> next_place() {
    if (size_ == 0) return {};
    if (size_ == memory_.shape()[0]) {
      const Tensor old = std::exchange(memory_, allocate(pick(memory_, 0), 2 * size_));
      copy_strided(backend_, old, narrow(memory_, 0, 0, size_), stream_);
    }
    return pick(memory_, size_);
  }

  /// Follows `next_place`.
  void push(const Tensor& part) {
    if (size_ == 0) memory_ = allocate(part, expected_);
    const Tensor place = pick(memory_, size_++);
    if (part.shape() != place.shape())
      fail("its steps give tensors of {} and {}, which cannot be stacked", shape_text(place.shape()),
           shape_text(part.shape()));
    if (part.data() != place.data()) copy_strided(backend_, part, place, stream_);
  }

  /// Once there is one.
  Tensor whole() const { return narrow(memory_, 0, 0, size_); }

 private:
  Tensor allocate(const Tensor& part, int64_t count) const {
    Sizes shape = part.shape();
    shape.insert(shape.begin(), count);
    return backend_.allocate(part.dtype(), std::move(shape), stream_);
  }

  plan::Backend& backend_;
  Stream stream_;
  int64_t expected_, size_ = 0;
  Tensor memory_;
};

}  // namespace

void copy_strided(plan::Backend& backend, const Tensor& from, const Tensor& to, Stream stream) {
  if (from.count() == 0) return;
  if (!from.device().is_cuda() && !to.device().is_cuda()) return to.copy_from(from);
  if (from.is_contiguous()) return backend.copy(from, to, stream);
  if (!from.device().is_cuda()) return backend.copy(from.contiguous(), to, stream);
  // A plan that gathered the elements on the device would have to be made for each size.
  int64_t first = 0, last = 0;
  for (int axis = 0; axis < from.rank(); ++axis) {
    const int64_t reach = (from.shape()[axis] - 1) * from.strides()[axis];
    (reach < 0 ? first : last) += reach;
  }
  const Tensor span(from.dtype(), {last - first + 1});
  backend.copy(restride(from, span.shape(), {1}, first), span, stream);
  copy_strided(backend, restride(span, from.shape(), from.strides(), -first), to, stream);
}

/// The values and sizes of one call.
class Segments::Call {
 public:
  Call(const Segments& segments, const Engine::Impl& whole, Stream stream, Timeline* timeline)
      : segments_(segments),
        graph_(whole.program.graph),
        backend_(*whole.backend),
        stream_(stream),
        timeline_(timeline) {}

  std::vector<Tensor> run_bounded(Tensors inputs) const {
    std::vector<Tensor> buffers = Context(*segments_.bounded(), recorder(timeline_, 0)).enqueue(inputs, stream_);
    const size_t outputs = segments_.counts_.size();
    Sizes counts;
    for (const Tensor& count : Tensors(buffers).subspan(outputs))
      counts.push_back(read_count(backend_, count, stream_));
    buffers.resize(outputs);
    for (size_t i = 0; i < outputs; ++i) {
      Sizes shape = buffers[i].shape();
      for (size_t axis = 0; axis < shape.size(); ++axis)
        if (const auto count = segments_.counts_[i][axis]) shape[axis] = counts[*count - outputs];
      buffers[i] = trimmed(buffers[i], shape);
    }
    return buffers;
  }

  std::vector<Tensor> run_main(Tensors inputs, ir::Bindings sizes) {
    sizes_ = std::move(sizes);
    for (size_t i = 0; i < inputs.size(); ++i) values_[graph_.inputs[i].value] = upload(backend_, inputs[i], stream_);
    run(segments_.schedule_.main);
    std::vector<Tensor> outputs;
    outputs.reserve(graph_.outputs.size());
    for (const ir::Port& port : graph_.outputs) outputs.push_back(value(port.value));
    return outputs;
  }

 private:
  const Tensor& value(ValueId id) const {
    return graph_.values[id].constant ? segments_.constants_.at(id) : values_.at(id);
  }

  std::vector<Tensor> values(Values ids) const {
    std::vector<Tensor> tensors;
    tensors.reserve(ids.size());
    for (const ValueId id : ids) tensors.push_back(value(id));
    return tensors;
  }

  int64_t size(const ir::Dim& dim) const { return dim.bind(sizes_).value(); }

  /// Sets a control node's outputs, and the symbols that stand for their axes.
  void give(const ir::Node& node, std::vector<Tensor> tensors) {
    const ir::Shape& defines = node.op->as<ir::ControlOp>()->defines;
    for (size_t i = 0; i < tensors.size(); ++i) {
      const ir::Shape& shape = graph_.type(node.outputs[i]).shape;
      for (size_t axis = 0; axis < shape.size(); ++axis)
        if (std::ranges::count(defines, shape[axis]) > 0)
          sizes_[*shape[axis].as_symbol()] = tensors[i].shape().at(axis);
      values_[node.outputs[i]] = std::move(tensors[i]);
    }
  }

  void run(const Block& block) {
    for (const Instruction& instruction : block) {
      if (instruction.segment) {
        run_segment(*instruction.segment);
      } else {
        naming_errors([&] { return instruction.node.label(); }, [&] { run_control(instruction); });
      }
    }
  }

  void run_segment(size_t index) {
    const Segment& segment = segments_.schedule_.segments[index];
    std::vector<Tensor> inputs = values(segment.inputs);
    for (const std::string& name : segment.sizes)
      inputs.push_back(Tensor::view(nullptr, DType::u8, {0, size(ir::Dim::symbol(name))}, backend_.device()));
    const auto allocate = [&](size_t output, DType dtype, const Sizes& shape) {
      const auto place = places_.extract(segment.outputs[output]);
      return place && place.mapped().shape() == shape ? place.mapped() : backend_.allocate(dtype, shape, stream_);
    };
    const Context context(segments_.engines_[index], recorder(timeline_, index));
    std::vector<Tensor> outputs = context.enqueue(inputs, stream_, std::cref(allocate));
    for (size_t i = 0; i < outputs.size(); ++i) values_[segment.outputs[i]] = std::move(outputs[i]);
  }

  void run_control(const Instruction& instruction) {
    const ir::Node& node = instruction.node;
    if (const auto* read = node.op->as<ir::ReadSize>()) {
      sizes_[*read->defines[0].as_symbol()] = read_count(backend_, value(node.inputs[0]), stream_);
      values_[node.outputs[0]] = value(node.inputs[0]);
    } else if (const auto* trim = node.op->as<ir::Trim>()) {
      Sizes shape;
      for (const ir::Dim& dim : trim->sizes) shape.push_back(size(dim));
      give(node, {trimmed(value(node.inputs[0]), shape)});
    } else if (const auto* branch = node.op->as<ir::If>()) {
      const size_t taken = size(branch->condition[0]) != 0 ? 0 : 1;
      run(instruction.blocks[taken]);
      give(node, values(Values(node.inputs).subspan(taken * branch->results, branch->results)));
    } else {
      run_loop(instruction, *node.op->as<ir::Loop>());
    }
  }

  void run_loop(const Instruction& instruction, const ir::Loop& loop) {
    const std::vector<ir::Node>& own = instruction.loop_inputs;
    const Values inputs = instruction.node.inputs, next = inputs.subspan(own.size(), loop.carried),
                 parts = inputs.subspan(own.size() + loop.carried, loop.stacked);
    const int64_t limit = size(loop.limit[0]);
    std::vector<Tensor> state, scanned;
    for (const ir::Node& input : own)
      (std::ssize(state) < loop.carried ? state : scanned).push_back(value(input.inputs[0]));
    for (const Tensor& x : scanned)
      if (x.rank() == 0 || x.shape()[0] != limit) fail("it takes {} steps, but scans {}", limit, shape_text(x.shape()));

    constexpr int64_t kFirstGuess = 16;
    std::vector<Stack> stacks(parts.size(),
                              {backend_, stream_, loop.goes_on[0] == 1 ? limit : std::min(limit, kFirstGuess)});
    int64_t step = 0;
    for (; step < limit && size(step == 0 ? loop.starts[0] : loop.goes_on[0]) != 0; ++step) {
      check_interrupt();
      for (size_t i = 0; i < own.size(); ++i)
        give(own[i], {i < state.size() ? state[i] : pick(scanned[i - state.size()], step)});
      for (size_t i = 0; i < parts.size(); ++i)
        if (std::optional<Tensor> place = stacks[i].next_place()) places_[parts[i]] = *std::move(place);
      run(instruction.blocks[0]);
      for (size_t i = 0; i < parts.size(); ++i) {
        places_.erase(parts[i]);
        stacks[i].push(value(parts[i]));
      }
      state = values(next);
    }
    for (const Stack& stack : stacks)
      state.push_back(step > 0 ? stack.whole() : empty(graph_.type(instruction.node.outputs[state.size()]), loop));
    give(instruction.node, std::move(state));
  }

  /// The stack of no steps. The sizes that only a step could have told are 0.
  Tensor empty(const ir::TensorType& type, const ir::Loop& loop) const {
    Sizes shape;
    for (const ir::Dim& dim : type.shape) shape.push_back(std::ranges::count(loop.defines, dim) > 0 ? 0 : size(dim));
    return backend_.allocate(type.dtype, std::move(shape), stream_);
  }

  const Segments& segments_;
  const ir::Graph& graph_;
  plan::Backend& backend_;
  Stream stream_;
  Timeline* timeline_;
  ir::Bindings sizes_;
  std::unordered_map<ValueId, Tensor> values_;
  /// Where the loops in progress want values to be put.
  std::unordered_map<ValueId, Tensor> places_;
};

Segments::Segments(Program& program, const std::shared_ptr<plan::Backend>& backend, IfNoPlan if_no_plan,
                   const ProgressCallback& progress) {
  const std::vector<SavedPlan> saved = std::exchange(program.plans, {});
  const auto add_engine = [&](ir::Graph graph, Symbols symbols) {
    Program part{std::move(graph), std::move(symbols), program.precision, program.wide_layers, program.workspace};
    part.is_segment = true;
    std::ranges::copy_if(saved, std::back_inserter(part.plans),
                         [&](const auto& plan) { return plan.segment == engines_.size(); });
    const bool is_tuned = tuned_sizes(part.symbols).has_value();
    engines_.push_back(make_engine(std::move(part), backend, if_no_plan, progress));
    for (const SavedPlan& plan : engines_.back().impl().program.plans)
      program.plans.emplace_back(plan).segment = engines_.size() - 1;
    if (is_tuned && if_no_plan == IfNoPlan::plan_and_say_so) if_no_plan = IfNoPlan::plan;  // once is enough
  };
  if (std::optional<Bounded> bounded = as_bounded(program.graph)) {
    counts_ = std::move(bounded->counts);
    backend->allow_unwritten(counts_);
    add_engine(std::move(bounded->graph), program.symbols);
    return;
  }
  schedule_ = make_schedule(program.graph);
  for (const Segment& segment : schedule_.segments)
    add_engine(segment.graph, segment_symbols(segment.graph, program.symbols));
  for (const ValueId id : schedule_.constants) {
    const ir::Value& value = program.graph.values[id];
    constants_[id] = upload(*backend, value.constant->to(value.type.dtype), nullptr);
  }
}

std::vector<Step> Segments::steps() const {
  std::vector<Step> steps;
  for (const Engine& engine : engines_) std::ranges::move(engine.steps(), std::back_inserter(steps));
  return steps;
}

MemoryUse Segments::memory() const {
  MemoryUse sum;
  for (const Engine& engine : engines_) {
    const MemoryUse part = engine.memory();
    sum = {sum.weights + part.weights, sum.activations + part.activations,
           std::max(sum.live_activations, part.live_activations)};
  }
  return sum;
}

std::vector<Tensor> Segments::run(const Engine::Impl& whole, Tensors inputs, Stream stream, Timeline* timeline) const {
  Call call(*this, whole, stream, timeline);
  if (bounded()) return call.run_bounded(inputs);
  return call.run_main(inputs, bind_inputs(whole.program.graph, whole.program.symbols, inputs));
}

}  // namespace burnish::engine
