#include "stdlib/Image.h"

// KRN_LIBRARY_IMAGE is the path of the file that krn-make-image wrote.
asm(".section .rodata\n.balign 16\nkrnLibraryBegin:\n.incbin \"" KRN_LIBRARY_IMAGE "\"\nkrnLibraryEnd:\n.text\n");
extern "C" const char krnLibraryBegin[], krnLibraryEnd[];

std::string_view krn::embeddedLibrary() { return {krnLibraryBegin, krnLibraryEnd}; }
