// What a Dim is made of. Only what takes one apart needs this.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ir/dim.h"

namespace burnish::ir {

/// Bounds on a value. The type holds every int64_t exactly, and their sums and products without overflow.
struct Interval {
  long double low, high;
};

/// A factor that is not itself a polynomial.
struct Atom {
  enum class Kind { symbol, floor_div, min, max };
  Kind kind;
  /// For a symbol.
  std::string name;
  /// For the others.
  Dim a, b;
  /// Identifies the atom.
  std::string text;
  Interval bounds;
};

struct Factor {
  std::shared_ptr<const Atom> atom;

  const Atom* operator->() const { return atom.get(); }
  bool operator==(const Factor& other) const { return atom == other.atom || atom->text == other->text; }
  bool operator<(const Factor& other) const { return atom->text < other->text; }
};

/// A product of factors, sorted. The empty one is 1.
using Monomial = std::vector<Factor>;

/// Highest degree first. Multiplying by a monomial keeps this order, as long division needs.
struct LeadingFirst {
  bool operator()(const Monomial& a, const Monomial& b) const {
    if (a.size() != b.size()) return a.size() > b.size();
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
  }
};

/// Each monomial's coefficient.
using Polynomial = std::map<Monomial, int64_t, LeadingFirst>;

struct Dim::Terms {
  /// With the constant term, and without zero coefficients.
  Polynomial polynomial;

  static Polynomial of(const Dim& dim);
  static Dim make(Polynomial polynomial);
};

/// The atom as it is, with no simplifying.
Dim make_atom(Atom::Kind kind, const Dim& a, const Dim& b, Interval bounds);

/// How `Dim::text` writes a symbol.
std::string symbol_text(const std::string& name);

}  // namespace burnish::ir
