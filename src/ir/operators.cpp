// The registry of custom operators, and the sizes that their shape rules compute with.
#include <dlfcn.h>

#include <mutex>

#include "base/message.h"
#include "ir/ops/custom.h"

namespace burnish {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const Operator>> operators;
};

/// Never destroyed, since its callbacks may belong to an interpreter that has gone by then.
Registry& registry() {
  static auto& instance = *new Registry;
  return instance;
}

void require_plain_name(std::string_view what, const std::string& name) {
  constexpr std::string_view kAllowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-";
  if (name.empty() || name.find_first_not_of(kAllowed) != std::string::npos)
    fail("{} name must consist of letters, digits, '_', '-' and '.', but is '{}'", what, name);
}

Dimension wrap(ir::Dim dim) { return Dimension(std::make_shared<Dimension::Impl>(Dimension::Impl{std::move(dim)})); }

}  // namespace

Dimension::Dimension(int64_t size) : Dimension(wrap(size)) {}

std::optional<int64_t> Dimension::fixed() const {
  return impl_->dim.is_constant() ? std::optional(impl_->dim.value()) : std::nullopt;
}

std::string Dimension::text() const { return impl_->dim.text(); }

Dimension operator+(const Dimension& a, const Dimension& b) { return wrap(a.impl().dim + b.impl().dim); }
Dimension operator-(const Dimension& a, const Dimension& b) { return wrap(a.impl().dim - b.impl().dim); }
Dimension operator*(const Dimension& a, const Dimension& b) { return wrap(a.impl().dim * b.impl().dim); }
Dimension operator/(const Dimension& a, const Dimension& b) { return wrap(ir::floor_div(a.impl().dim, b.impl().dim)); }
Dimension min(const Dimension& a, const Dimension& b) { return wrap(ir::min(a.impl().dim, b.impl().dim)); }
Dimension max(const Dimension& a, const Dimension& b) { return wrap(ir::max(a.impl().dim, b.impl().dim)); }

void register_operator(Operator definition) {
  const std::string name = definition.name;
  require_plain_name("an operator's", name);
  for (const auto& [key, value] : definition.attributes.values) require_plain_name("an attribute's", key);
  if (!definition.shapes) fail("the operator '{}' needs a shape rule", name);
  if (!definition.cpu && !definition.cuda_kernels && !definition.cuda_enqueue)
    fail("the operator '{}' needs an implementation: cpu, cuda_kernels or cuda_enqueue", name);
  if (definition.cuda_kernels && definition.cuda_enqueue)
    fail("the operator '{}' has both cuda_kernels and cuda_enqueue; give one", name);
  // The one that is replaced goes after the lock, since destroying it runs the user's code.
  auto shared = std::make_shared<const Operator>(std::move(definition));
  const std::lock_guard lock(registry().mutex);
  registry().operators[name].swap(shared);
}

void load_operators(const std::filesystem::path& library) {
  // A bare name would be looked for among the system's libraries.
  void* handle = dlopen(std::filesystem::absolute(library).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) fail("cannot load operators: {}", dlerror());
  const auto entry = reinterpret_cast<void (*)()>(dlsym(handle, "burnish_register_operators"));
  if (!entry)
    fail(
        "'{}' has no function burnish_register_operators. If it is a TensorRT plugin, it needs porting to "
        "burnish/operators.h",
        library.string());
  naming_errors([&] { return fmt::format("'{}'", library.string()); }, [&] { ir::call_user(entry); });
}

std::vector<std::string> registered_operators() {
  const std::lock_guard lock(registry().mutex);
  std::vector<std::string> names;
  for (const auto& [name, definition] : registry().operators) names.push_back(name);
  return names;
}

std::shared_ptr<const Operator> ir::find_operator(const std::string& name) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().operators.find(name);
  return found == registry().operators.end() ? nullptr : found->second;
}

}  // namespace burnish
