#include "cpu/planner.h"

#include <algorithm>

#include "cpu/copy.h"
#include "cpu/onednn.h"
#include "cpu/threads.h"
#include "ir/cost.h"

namespace burnish::cpu {

Planner::Planner(const ir::Graph& graph, const plan::PlanOptions& options, WeightCache& weights,
                 const plan::OutputCounts& counts, bool may_drop_nan)
    : graph_(graph),
      options_(options),
      weights_(weights),
      may_drop_nan_(may_drop_nan),
      uses_(graph),
      storage_(choose_storage(graph)),
      real_rows_(find_real_rows(graph, counts)),
      places_(graph.values.size()) {
  program_.threads = thread_count();
  program_.in_a_hurry = !options.tune;
  for (int port = 0; port < graph.inputs.size(); ++port) {
    const ir::ValueId value = graph.inputs[port].value;
    const ir::TensorType& type = graph.type(value);
    bind(value, add_buffer({.kind = Buffer::Kind::input, .port = port}, type.dtype,
                           dense(graph.sizes(value), row_major(type.rank()))));
  }
  for (ir::ValueId value = 0; value < graph.values.size(); ++value)
    if (graph.values[value].constant) bind(value, add_constant(*graph.values[value].constant));
}

Place Planner::add_buffer(Buffer buffer, DType dtype, ir::Strided at) {
  buffer.bytes = element_count(at.shape) * size_of(dtype);
  program_.buffers.push_back(std::move(buffer));
  last_reader_.push_back(-1);
  return {static_cast<int>(program_.buffers.size()) - 1, dtype, std::move(at)};
}

Place Planner::add_constant(const Tensor& tensor) {
  return add_buffer({.kind = Buffer::Kind::constant, .constant = tensor}, tensor.dtype(),
                    {tensor.shape(), tensor.strides()});
}

void Planner::bind(ir::ValueId value, const Place& place) {
  places_[value] = place;
  int& last = last_reader_[place.buffer];
  if (!uses_.consumers[value].empty()) last = std::max(last, uses_.consumers[value].back());
  if (uses_.is_output[value]) last = static_cast<int>(graph_.nodes.size());
}

Place Planner::allocate(DType dtype, const Sizes& shape, const AxisOrder& order) {
  return add_buffer({}, dtype, dense(shape, order));
}

Place Planner::allocate_bytes(size_t bytes) { return allocate(DType::u8, {static_cast<int64_t>(bytes)}, {0}); }

Place Planner::new_output(const AxisOrder& order, int index) {
  Place place = allocate(output_type(index), output_shape(index), order);
  set_output(place, index);
  return place;
}

Place Planner::new_stored_output(const AxisOrder& order) {
  Place place = allocate(output_storage(), output_shape(), order);
  set_output(place);
  return place;
}

Place Planner::arrange(const Place& place, const AxisOrder& order, std::optional<DType> wanted_type) {
  const DType dtype = wanted_type.value_or(working_type(place.dtype));
  ir::Strided wanted = dense(place.shape(), order);
  if (place.dtype == dtype && is_dense(place.at, order)) {
    wanted.offset = place.at.offset;
    return place.with(wanted);
  }
  if (is_constant(place)) {
    const std::string form = std::string(to_string(dtype)) + " " + std::string(order.begin(), order.end());
    return convert_constant(place, form, [&](const Tensor& source) {
      const Tensor memory(dtype, wanted.shape);
      Tensor arranged = Tensor::view(memory.data(), dtype, wanted.shape, {}, wanted.strides, memory.owner());
      arranged.copy_from(source);
      return arranged;
    });
  }
  Place copy = add_buffer({}, dtype, wanted);
  // Converting and transposing are each far quicker alone, except in oneDNN.
  const bool does_both = place.dtype != dtype && !is_dense(place.at, order) && is_dense(place.at, order_of(place.at));
  const bool in_two = does_both && !(onednn::can_reorder(place.dtype) && onednn::can_reorder(dtype));
  add_layout_copy(in_two ? arrange(place, order_of(place.at), dtype) : place, copy);
  return copy;
}

bool Planner::may_overwrite(int input) const {
  const int buffer = this->input(input).buffer;
  const auto shares_buffer = [&](ir::ValueId value) { return places_[value].buffer == buffer; };
  return program_.buffers[buffer].kind == Buffer::Kind::arena && last_reader_[buffer] == node_ &&
         std::ranges::count_if(node().inputs, shares_buffer) == 1;
}

bool Planner::is_constant(const Place& place) const {
  constexpr int64_t kLargestBroadcast = 1 << 22;
  const Buffer& buffer = program_.buffers[place.buffer];
  return buffer.kind == Buffer::Kind::constant && place.count() <= std::max(buffer.constant.count(), kLargestBroadcast);
}

Place Planner::convert_constant(const Place& place, const std::string& form, const WeightCache::Convert& convert) {
  const Tensor& whole = program_.buffers[place.buffer].constant;
  const Tensor source = Tensor::view(whole.data<char>() + place.byte_offset(), place.dtype, place.shape(), {},
                                     place.at.strides, whole.owner());
  return add_constant(weights_.get(source, form, convert));
}

double Planner::traffic(std::span<const Place> places) const {
  double bytes = 0;
  for (const Place& place : places)
    bytes += std::min<size_t>(place.count() * size_of(place.dtype), program_.buffers[place.buffer].bytes);
  return bytes;
}

void Planner::emit(std::string tactic, std::vector<Place> places, Kernel kernel) {
  plan::StepInfo info{node().layers, std::move(tactic), output_type(), 0, traffic(places)};
  program_.steps.push_back({std::move(info), std::move(places), std::move(kernel)});
}

Step& Planner::emit_whole(std::string tactic, std::vector<Place> places, Kernel kernel) {
  emit(std::move(tactic), std::move(places), std::move(kernel));
  plan::StepInfo& info = program_.steps.back().info;
  info.operations = ir::operations(graph_, node());
  info.bytes = 0;
  for (const auto* values : {&node().inputs, &node().outputs})
    for (const ir::ValueId value : *values) info.bytes += element_count(graph_.sizes(value)) * size_of(storage_[value]);
  return program_.steps.back();
}

void Planner::emit_copy(std::string tactic, const Place& from, const Place& to) {
  if (to.count() > 0) emit(std::move(tactic), {from, to}, copy_kernel(from, to));
}

void Planner::add_layout_copy(const Place& from, const Place& to) {
  if (to.count() == 0) return;
  const std::vector<Place> places{from, to};
  program_.steps.push_back({{{}, "copy", to.dtype, 0, traffic(places)}, places, copy_kernel(from, to)});
}

void Planner::fill_output(int port) {
  const ir::ValueId value = graph_.outputs[port].value;
  const Place& place = places_[value];
  const DType dtype = graph_.type(value).dtype;
  const AxisOrder order = row_major(place.rank());
  Buffer& buffer = program_.buffers[place.buffer];
  if (buffer.kind == Buffer::Kind::arena && place.dtype == dtype && is_dense(place.at, order) &&
      buffer.bytes == place.count() * size_of(dtype)) {
    // The buffer is exactly the output, so the caller's memory takes its place.
    buffer.kind = Buffer::Kind::output;
    buffer.port = port;
    return;
  }
  const Place output = add_buffer({.kind = Buffer::Kind::output, .port = port}, dtype, dense(place.shape(), order));
  const std::optional<RealRows> rows = real_rows(value);
  if (!rows) return add_layout_copy(place, output);
  const auto copy = [place, output, axis = rows->axis](void* const* at) {
    real_part(output, at[1], axis, at[2]).copy_from(real_part(place, at[0], axis, at[2]));
  };
  program_.steps.push_back({{{}, "copy, real rows", dtype}, {place, output, places_[rows->count]}, copy});
}

Program Planner::finish() && {
  for (int port = 0; port < graph_.outputs.size(); ++port) fill_output(port);
  return std::move(program_);
}

}  // namespace burnish::cpu
