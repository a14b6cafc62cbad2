#include "codegen/LineTables.h"

#include <filesystem>
#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/ConvertUTF.h>
#include <map>

namespace krn {

/// `ptxas` takes nothing else, even in a comment.
static std::string inAscii(llvm::StringRef text) {
  std::wstring characters;
  llvm::ConvertUTF8toWide(text, characters);
  std::string result;
  for (wchar_t c : characters)
    result += c >= ' ' && c <= '~' ? std::string(1, static_cast<char>(c)) : "\\u" + llvm::utohexstr(c, true, 4);
  return result;
}

LineTables::LineTables(llvm::Module &module) : info(module), nowhere(info.createFile("krn", "")) {
  module.addModuleFlag(llvm::Module::Warning, "Debug Info Version", llvm::DEBUG_METADATA_VERSION);
  // With more than directives, the PTX would ask for an unoptimised debug build.
  info.createCompileUnit(llvm::dwarf::DW_LANG_Julia, nowhere, "krn", true, "", 0, "",
                         llvm::DICompileUnit::DebugDirectivesOnly);
}

llvm::DIFile *LineTables::describe(const SourceFile &source) {
  llvm::DIFile *&file = files[&source];
  if (!file) {
    std::error_code ignored;
    std::string path = std::filesystem::exists(source.path, ignored)
                           ? std::filesystem::absolute(source.path, ignored).string()
                           : source.path;
    // PTX has no way to escape a quote.
    std::ranges::replace(path, '"', '\'');
    file = info.createFile(path, "");
  }
  return file;
}

void LineTables::moveTo(llvm::IRBuilder<> &builder, Location location) {
  Position position = isUserCode(location) ? positionOf(location) : Position();
  if (!position.file && builder.getCurrentDebugLocation())
    return;
  llvm::DIFile *file = position.file ? describe(*position.file) : nowhere;
  llvm::Function &function = *builder.GetInsertBlock()->getParent();
  if (!function.getSubprogram())
    function.setSubprogram(info.createFunction(file, function.getName(), "", file, position.line,
                                               info.createSubroutineType(info.getOrCreateTypeArray({})), position.line,
                                               llvm::DINode::FlagZero, llvm::DISubprogram::SPFlagDefinition));
  llvm::DILocalScope *scope = function.getSubprogram();
  if (scope->getFile() != file)
    scope = info.createLexicalBlockFile(scope, file);
  builder.SetCurrentDebugLocation(llvm::DILocation::get(function.getContext(), position.line, 0, scope));
}

std::string LineTables::withSource(llvm::StringRef ptx) const {
  std::map<unsigned, const SourceFile *> numbered;
  for (llvm::StringRef line : llvm::split(ptx, '\n')) {
    unsigned number = 0;
    if (!line.consume_front("\t.file\t") || line.consumeInteger(10, number))
      continue;
    for (auto [source, file] : files) {
      std::string quoted;
      llvm::raw_string_ostream(quoted).write_escaped(file->getFilename());
      if (line.trim().drop_front().drop_back() == quoted)
        numbered[number] = source;
    }
  }
  std::string text;
  std::pair<unsigned, unsigned> shown;
  for (llvm::StringRef line : llvm::split(ptx.rtrim('\n'), '\n')) {
    llvm::StringRef rest = line;
    unsigned file = 0, number = 0;
    if (!rest.consume_front("\t.loc\t")) {
      text += line.str() + "\n";
    } else if (!rest.consumeInteger(10, file) && !(rest = rest.ltrim()).consumeInteger(10, number) && number > 0 &&
               numbered.contains(file) && std::exchange(shown, {file, number}) != std::pair(file, number)) {
      const SourceFile &source = *numbered[file];
      llvm::StringRef code = positionOf({source.base + source.lineStarts[number - 1]}).lineText;
      std::string comment = source.path + ":" + std::to_string(number) + ": " + code.trim().str();
      text += "// " + inAscii(comment) + "\n";
    }
  }
  return text;
}

} // namespace krn
