// Chooses an activation's encoding.
//
// A step for each channel costs nothing at run time, since the epilogue that makes the codes and the weights that read
// them both take it in. Fine steps for small channels make the weights' rounding worse, though. So several balances
// between the two are tried, on a model of the noise that each gives the layers' results.
#pragma once

#include "burnish/engine.h"
#include "compress/encoding.h"
#include "compress/statistics.h"

namespace burnish::compress {

/// What reads an activation.
struct Readers {
  std::vector<const Filters*> products;
  bool is_residual = false;
  /// Whether all its channels must have one step.
  bool needs_one_step = false;
};

struct Fit {
  Encoding encoding;
  /// The expected mean square error of the readers' results, as a part of their mean square.
  double noise = 0;
};

/// One for each of `methods`. It needs histograms.
std::vector<Fit> fit_integers(const Statistics& seen, const Readers& readers,
                              std::span<const CalibrationMethod> methods);
Fit fit_fp8(const Statistics& seen, const Readers& readers);

}  // namespace burnish::compress
