# Run as a script: writes OUTPUT, a source file that holds HEADERS as strings, under the names that kernels include.
foreach(header ${HEADERS})
  string(REGEX REPLACE "^.*/src/(cuda/kernels/)?" "" name ${header})
  file(READ ${header} text)
  string(APPEND entries "{\"${name}\", R\"header(${text})header\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"cuda/jit.h\"
std::span<const burnish::cuda::EmbeddedHeader> burnish::cuda::embedded_headers() {
static constexpr EmbeddedHeader kHeaders[] = {
${entries}};
return kHeaders;
}
")
