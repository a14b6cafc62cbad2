include_directories(.)
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS})

krn_library(krn-basic basic LLVMSupport ${UTF8PROC})
krn_library(krn-syntax syntax krn-basic)
krn_library(krn-ir ir krn-syntax)
krn_library(krn-lower lower krn-ir)
krn_library(krn-infer infer krn-lower)

add_library(krn-image STATIC stdlib/Image.cpp)
target_link_libraries(krn-image PUBLIC krn-syntax)
add_executable(krn-make-image stdlib/MakeImage.cpp)
target_link_libraries(krn-make-image PRIVATE krn-image)
set_target_properties(krn-make-image PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS stdlib/*.krn)
set(library_image ${CMAKE_CURRENT_BINARY_DIR}/stdlib.image)
add_custom_command(OUTPUT ${library_image} COMMAND krn-make-image ${CMAKE_CURRENT_SOURCE_DIR}/stdlib ${library_image}
                   DEPENDS krn-make-image ${library_sources})
add_library(krn-stdlib STATIC stdlib/Embedded.cpp)
target_link_libraries(krn-stdlib PUBLIC krn-image)
target_compile_definitions(krn-stdlib PRIVATE KRN_LIBRARY_IMAGE="${library_image}")
set_source_files_properties(stdlib/Embedded.cpp PROPERTIES OBJECT_DEPENDS ${library_image})
# A compiler cache does not see the file that `.incbin` reads.
set_target_properties(krn-stdlib PROPERTIES CXX_COMPILER_LAUNCHER "")

krn_library(krn-eval eval krn-infer krn-stdlib ${FFI} ${CMAKE_DL_LIBS})
krn_library(krn-device device krn-infer)
krn_library(krn-codegen codegen krn-infer LLVMCore)

llvm_map_components_to_libnames(llvm_libraries NVPTX native orcjit passes linker irreader bitwriter)
krn_library(krn-target target krn-codegen krn-runtime ${llvm_libraries})
file(GLOB target_sources CONFIGURE_DEPENDS target/*/*.cpp)
target_sources(krn-target PRIVATE ${target_sources})

krn_library(krn-driver driver krn-eval krn-device krn-target ${EDIT} ${BOOST_CONTEXT} Threads::Threads)
file(GLOB header_sources CONFIGURE_DEPENDS driver/header/*.cpp)
target_sources(krn-driver PRIVATE ${header_sources})
target_compile_definitions(krn-driver PRIVATE KRN_VERSION="${PROJECT_VERSION}")

add_executable(krn Main.cpp)
target_link_libraries(krn PRIVATE krn-driver -static-libstdc++ -static-libgcc)
