// Who owns syntax. Methods are lowered on their first call, so a tree must last as long as any method made from it.
#pragma once

#include "syntax/Node.h"

#include <deque>
#include <memory>

namespace krn {

/// New nodes go in the current region. That is the permanent one, except for what is typed at the prompt: each input
/// has its own, which the methods that it defines share.
class Region {
public:
  static const std::shared_ptr<Region> &permanent() {
    static auto *region = new std::shared_ptr(std::make_shared<Region>());
    return *region;
  }
  static std::shared_ptr<Region> &current() {
    static auto *region = new std::shared_ptr(permanent());
    return *region;
  }

  Node &newNode() { return nodes.emplace_back(); }
  /// For what a node points to.
  template <typename T>
  const T *keep(T object) {
    return static_cast<const T *>(objects.emplace_back(std::make_shared<T>(std::move(object))).get());
  }

private:
  std::deque<Node> nodes;
  std::vector<std::shared_ptr<void>> objects;
};

} // namespace krn
