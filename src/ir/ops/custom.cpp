#include "ir/ops/custom.h"

#include <cxxabi.h>

#include <algorithm>

#include "base/dtype.h"
#include "base/message.h"

namespace burnish::ir {
namespace {

std::string types_text(std::span<const TensorType> inputs, std::span<const TensorType> outputs) {
  const auto name = [](const TensorType& type) { return fmt::format("{} ", to_string(type.dtype)); };
  std::string text = join(inputs, "", name) + join(outputs, "", name);
  text.pop_back();
  return text;
}

/// The value as the kind that `declared` is, where integers may stand for floats.
std::optional<Attributes::Value> as_kind_of(const Attributes::Value& declared, const Attributes::Value& value) {
  if (value.index() == declared.index()) return value;
  if (const auto* number = std::get_if<int64_t>(&value); number && std::holds_alternative<double>(declared))
    return static_cast<double>(*number);
  if (const auto* list = std::get_if<Sizes>(&value); list && std::holds_alternative<std::vector<double>>(declared))
    return std::vector<double>(list->begin(), list->end());
  return std::nullopt;
}

}  // namespace

UnregisteredOperator::UnregisteredOperator(const std::string& name)
    : Error(fmt::format("the custom operator '{}' is not registered; first register it, or load its library "
                        "(--operators, burnish.load_operators)",
                        name)) {}

void call_user(const std::function<void()>& code) {
  try {
    code();
  } catch (const std::exception& error) {
    throw Error(error.what());
  } catch (const abi::__forced_unwind&) {
    throw;  // the thread is being cancelled
  } catch (...) {
    fail("it threw something that is not a std::exception");
  }
}

Custom::Custom(const std::string& name) : definition_(find_operator(name)), name_(std::string(kPrefix) + name) {
  if (!definition_) throw UnregisteredOperator(name);
  settings_ = definition_->attributes;
}

Custom::Custom(const std::string& name, const Attributes& given, std::span<const TensorType> inputs) : Custom(name) {
  for (const auto& [key, value] : given.values) set(key, value);
  types_ = types_text(inputs, apply_rule(inputs));
}

void Custom::set(const std::string& name, const Attributes::Value& value) {
  constexpr std::string_view kKinds[] = {"an integer", "a float", "a string", "a list of integers", "a list of floats"};
  const auto declared = settings_.values.find(name);
  if (declared == settings_.values.end())
    fail("it has no attribute '{}'; it declares [{}]", name,
         join(settings_.values, ", ", [](const auto& entry) { return entry.first; }));
  const std::optional<Attributes::Value> converted = as_kind_of(declared->second, value);
  if (!converted)
    fail("its attribute '{}' is {}, but must be {}", name, kKinds[value.index()], kKinds[declared->second.index()]);
  declared->second = *converted;
}

std::vector<DType> Custom::types() const {
  std::vector<DType> types;
  for (size_t start = 0, end = 0; start < types_.size(); start = end + 1) {
    end = std::min(types_.find(' ', start), types_.size());
    types.push_back(parse_dtype(std::string_view(types_).substr(start, end - start)));
  }
  return types;
}

std::vector<Attribute> Custom::attributes() {
  std::vector<Attribute> list{{"tensor types", &types_}};
  for (auto& [name, value] : settings_.values)
    list.push_back({name, std::visit([](auto& field) -> decltype(Attribute::field) { return &field; }, value)});
  return list;
}

std::vector<TensorType> Custom::apply_rule(std::span<const TensorType> inputs) const {
  std::vector<TensorSpec> given, results;
  for (const TensorType& input : inputs) {
    TensorSpec& spec = given.emplace_back(TensorSpec{input.dtype});
    for (const Dim& dim : input.shape) spec.shape.emplace_back(std::make_shared<Dimension::Impl>(Dimension::Impl{dim}));
  }
  call_user([&] { results = definition_->shapes(given, settings_); });
  if (results.empty()) fail("its shape rule gives no outputs");
  std::vector<TensorType> outputs;
  for (const TensorSpec& spec : results) {
    TensorType& type = outputs.emplace_back(TensorType{spec.dtype});
    for (const Dimension& size : spec.shape) type.shape.push_back(size.impl().dim);
  }
  return outputs;
}

std::vector<TensorType> Custom::infer(std::span<const TensorType> inputs) const {
  const std::vector<DType> own = types();
  std::vector<TensorType> seen(inputs.begin(), inputs.end());
  for (size_t i = 0; i < std::min(seen.size(), own.size()); ++i)
    if (is_float(seen[i].dtype) && is_float(own[i])) seen[i].dtype = own[i];
  std::vector<TensorType> outputs = apply_rule(seen);
  if (const std::string found = types_text(seen, outputs); found != types_)
    fail("its shape rule now makes its inputs and outputs [{}], where they were [{}]", found, types_);
  return outputs;
}

void Custom::evaluate(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  if (!can_evaluate()) fail("it has no CPU implementation");
  const std::vector<DType> own = types();
  std::vector<Tensor> tensors;
  tensors.reserve(own.size());
  for (const Tensor& input : inputs) tensors.push_back(input.to(own[tensors.size()]));
  for (const Tensor& output : outputs) {
    const DType dtype = own[tensors.size()];
    tensors.push_back(output.dtype() == dtype ? output : Tensor(dtype, output.shape()));
  }
  const std::span results = std::span(tensors).last(outputs.size());
  call_user([&] { definition_->cpu(std::span(tensors).first(inputs.size()), results, settings_); });
  for (size_t i = 0; i < outputs.size(); ++i)
    if (results[i].dtype() != outputs[i].dtype()) outputs[i].copy_from(results[i]);
}

}  // namespace burnish::ir
