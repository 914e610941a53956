#include "cuda/tactics/wgmma_source.h"

#include <fmt/core.h>

#include <map>
#include <mutex>

namespace burnish::cuda {

namespace {

std::string_view type_name(DType dtype) {
  switch (dtype) {
    case DType::f32:
      return "tf32";
    case DType::bf16:
      return "bf16";
    case DType::f8e4m3:
      return "e4m3";
    case DType::i8:
      return "s8";
    case DType::u8:
      return "u8";
    default:
      return "f16";
  }
}

std::string write_source(std::string_view name, int columns, DType a_type, DType b_type, WgmmaForm form) {
  const bool is_integer = !is_float(b_type);
  const bool in_registers = form != WgmmaForm::shared_by_shared;
  const bool is_sparse = form == WgmmaForm::sparse_registers_by_shared;
  const int count = columns / 2;
  std::string sums, outputs;
  for (int i = 0; i < count; ++i) {
    sums += fmt::format("{}%{}", i ? "," : "", i);
    outputs += fmt::format("{}\"+{}\"(d[{}])", i ? ", " : "", is_integer ? "r" : "f", i);
  }
  const int a = count + 2;
  const std::string types = fmt::format("k{}.{}.{}.{}", (is_sparse ? 64 : 32) / size_of(b_type),
                                        is_integer ? "s32" : "f32", type_name(a_type), type_name(b_type));
  // Only floats take signs, and only those of 16 bits can be transposed.
  const char* rest = is_integer                                   ? ""
                     : size_of(b_type) != 2                       ? ", 1, 1"
                     : form == WgmmaForm::registers_by_transposed ? ", 1, 1, 1"
                     : in_registers                               ? ", 1, 1, 0"
                                                                  : ", 1, 1, 0, 0";
  return fmt::format(
      R"({heading}static INLINE void {name}({sum}* d, {a_type} a, unsigned long long b, int add{parameter}) {{
    asm volatile("{{ .reg .pred add; setp.ne.b32 add, %{add}, 0; "
                 "wgmma.mma_async{sparse}.sync.aligned.m64n{columns}{types} {{{sums}}}, {a}, %{b}, {positions}add{rest}; }}"
                 : {outputs} : "l"(b), "r"(add), {a_inputs}{sparse_inputs});
  }})",
      fmt::arg("heading", is_sparse ? "template <int Lanes> " : ""), fmt::arg("sparse", is_sparse ? ".sp" : ""),
      fmt::arg("parameter", is_sparse ? ", unsigned positions" : ""),
      fmt::arg("positions", is_sparse ? fmt::format("%{}, %{}, ", a + 4, a + 5) : ""),
      fmt::arg("sparse_inputs", is_sparse ? R"(, "r"(positions), "n"(Lanes))" : ""), fmt::arg("name", name),
      fmt::arg("columns", columns), fmt::arg("sums", sums), fmt::arg("outputs", outputs), fmt::arg("b", count),
      fmt::arg("add", count + 1), fmt::arg("rest", rest), fmt::arg("sum", is_integer ? "int" : "float"),
      fmt::arg("types", types), fmt::arg("a_type", in_registers ? "const Piece&" : "unsigned long long"),
      fmt::arg("a", in_registers ? fmt::format("{{%{},%{},%{},%{}}}", a, a + 1, a + 2, a + 3) : fmt::format("%{}", a)),
      fmt::arg("a_inputs",
               in_registers ? R"("r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]))" : R"("l"(a))"));
}

}  // namespace

// Writing one takes as long as all the rest of planning a step, and there are few distinct ones.
const std::string& wgmma_source(std::string_view name, int columns, DType a_type, DType b_type, WgmmaForm form) {
  static std::mutex mutex;
  static std::map<std::tuple<std::string, int, DType, DType, WgmmaForm>, std::string> written;
  const std::lock_guard lock(mutex);
  std::string& source = written[{std::string(name), columns, a_type, b_type, form}];
  if (source.empty()) source = write_source(name, columns, a_type, b_type, form);
  return source;
}

}  // namespace burnish::cuda
