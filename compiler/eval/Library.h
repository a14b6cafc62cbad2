// Loads the standard library, one name at a time.
#pragma once

#include "eval/TopLevel.h"
#include "stdlib/Image.h"

#include <map>
#include <set>

namespace krn {

class Library final : public LibraryLoader {
public:
  /// Takes the embedded library, or the one in the folder that `KRN_STDLIB_DIR` names.
  Library();

  void define(Binding &binding) override;
  void addMethods(TypeName &name) override;
  Module *package(Symbol name) override;
  std::string_view exporterOf(Symbol name) override;
  std::string documentation(const Module &module, Symbol name) override;
  std::vector<std::string_view> names(const Module &module, bool exportedOnly) override;

private:
  /// The module with this dotted path, if the library has one.
  Module *moduleAt(std::string_view path);
  Module &moduleOf(const LibraryImage::Entry &entry);
  const Node &syntaxOf(const LibraryImage::Entry &entry);
  void evaluate(const LibraryImage::Entry &entry, Binding *binding = nullptr);
  /// Adds a method now, or once the types that guard it have been loaded.
  void offer(const LibraryImage::Entry &method);

  std::string storage;
  LibraryImage image;
  TopLevel topLevel;
  std::vector<const SourceFile *> sources;
  std::vector<Module *> fileModules;
  std::map<std::string, Module *, std::less<>> modules;
  std::set<std::pair<uint32_t, uint32_t>> evaluated;
  std::set<std::string_view> loadedValues;
  std::unordered_map<std::string_view, std::vector<const LibraryImage::Entry *>> waiting; ///< By guard.
};

} // namespace krn
