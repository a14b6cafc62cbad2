// The build's tool that packs the library: `krn-make-image FOLDER OUTPUT`.
#include "stdlib/Image.h"

#include <fstream>

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  krn::Diagnostics errors;
  std::string image = krn::LibraryImage::build(argv[1], errors);
  krn::report(errors);
  return errors.empty() && (std::ofstream(argv[2], std::ios::binary) << image).flush() ? 0 : 1;
}
