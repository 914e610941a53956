#include "burnish/weights.h"
#include "support/harness.h"

void burnish::fuzz::test(std::string_view input) { read_wts(write_file("weights.wts", input)); }
