// A node of an operator that the user registered.
#pragma once

#include <functional>

#include "burnish/operators.h"
#include "ir/op.h"

struct burnish::Dimension::Impl {
  ir::Dim dim;
};

namespace burnish::ir {

/// Null if there is none.
std::shared_ptr<const Operator> find_operator(const std::string& name);

/// An engine file names an operator that is not registered, which is no fault of the file's.
class UnregisteredOperator : public Error {
 public:
  explicit UnregisteredOperator(const std::string& name);
};

/// Runs the user's code, and turns whatever it throws into an Error.
void call_user(const std::function<void()>& code);

/// It fixes the types that the user's code sees. Passes and backends may hand it any float type for another.
class Custom final : public Op {
 public:
  /// What `name()` starts with, so that no custom operator can be taken for a core one.
  static constexpr std::string_view kPrefix = "custom ";

  /// For reading from a file, which then sets the attributes.
  explicit Custom(const std::string& name);
  /// A node with these inputs. Attributes that are not `given` keep their defaults.
  Custom(const std::string& name, const Attributes& given, std::span<const TensorType> inputs);

  const Operator& definition() const { return *definition_; }
  const Attributes& settings() const { return settings_; }
  /// Of the inputs, and then of the outputs.
  std::vector<DType> types() const;

  std::string_view name() const override { return name_; }
  std::unique_ptr<Op> clone() const override { return std::make_unique<Custom>(*this); }
  std::vector<Attribute> attributes() override;
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;
  void evaluate(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const override;
  bool can_evaluate() const override { return definition_->cpu != nullptr; }

 private:
  void set(const std::string& name, const Attributes::Value& value);
  std::vector<TensorType> apply_rule(std::span<const TensorType> inputs) const;

  std::shared_ptr<const Operator> definition_;
  std::string name_;
  Attributes settings_;
  /// The names of `types()`, with spaces between.
  std::string types_;
};

}  // namespace burnish::ir
