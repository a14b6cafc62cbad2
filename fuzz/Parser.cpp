// A libFuzzer target: any bytes give a tree or errors, and both can be shown.
#include "syntax/Parse.h"
#include "syntax/Region.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chose the name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  using namespace krn;
  Region::current() = std::make_shared<Region>();
  ParsedFile parsed = parse(addSource("input.krn", std::string(reinterpret_cast<const char *>(data), size)));
  for (const Node *statement : parsed.statements)
    printTree(*statement);
  for (const Diagnostic &error : parsed.errors)
    render(error);
  removeLastSource();
  return 0;
}
