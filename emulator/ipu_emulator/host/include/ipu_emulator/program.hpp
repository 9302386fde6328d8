// Control programs. They are values: changing one leaves its copies alone.
#pragma once
#pragma GCC system_header

#include "tensor.hpp"

namespace poplar {

namespace detail {
struct Step;
struct Stream {
  std::string handle;
  Type type;
  std::size_t size;
  bool toDevice;
};
} // namespace detail

class ComputeSet {
public:
  unsigned getId() const { return number; }
  const void *owner = nullptr;
  unsigned number = 0;
};

class DataStream {
public:
  std::string handle() const { return about.handle; }
  std::size_t numElements() const { return about.size; }
  Type elementType() const { return about.type; }
  detail::Stream about = {};
};

class RemoteBuffer {
public:
  std::string handle() const { return name; }
  std::size_t numElements() const { return size; }
  std::size_t getRepeats() const { return repeats; }
  Type elementType() const { return type; }
  std::string name;
  Type type;
  std::size_t size = 0, repeats = 0;
};

enum class SyncType { INTERNAL, EXTERNAL, GLOBAL };

namespace program {

class Program {
public:
  bool isEmpty() const;
  std::shared_ptr<detail::Step> step; // null for a program that does nothing
};

class Sequence : public Program {
public:
  Sequence(const DebugContext & = {}) {}
  Sequence(std::initializer_list<Program> steps, const DebugContext & = {});
  template <typename... Rest>
  Sequence(const Program &first, const Rest &...rest) : Sequence({first, Program(rest)...}, "") {}
  void add(const Program &next);
};

struct Execute : Program {
  explicit Execute(const ComputeSet &set, const DebugContext & = {});
};

struct Copy : Program {
  Copy(const Tensor &source, const Tensor &destination, bool = false, const DebugContext & = {});
  Copy(const DataStream &source, const Tensor &destination, bool = false, const DebugContext & = {});
  Copy(const Tensor &source, const DataStream &destination, bool = false, const DebugContext & = {});
  Copy(const RemoteBuffer &source, const Tensor &destination, const Tensor &offset = {},
       const DebugContext & = {});
  Copy(const Tensor &source, const RemoteBuffer &destination, const Tensor &offset = {},
       const DebugContext & = {});
};

struct Repeat : Program {
  Repeat(unsigned count, const Program &body, const DebugContext & = {});
};
struct RepeatWhileTrue : Program {
  RepeatWhileTrue(const Program &test, const Tensor &predicate, const Program &body,
                  const DebugContext & = {});
};
struct RepeatWhileFalse : Program {
  RepeatWhileFalse(const Program &test, const Tensor &predicate, const Program &body,
                   const DebugContext & = {});
};

struct Switch : Program {
  using Cases = std::vector<std::pair<std::int32_t, Program>>;
  Switch(const Tensor &control, const Cases &cases = {}, const Program &otherwise = {},
         const DebugContext & = {});
  Switch &add(std::int32_t value, const Program &body);
};
struct If : Program {
  If(const Tensor &predicate, const Program &then, const Program &otherwise,
     const DebugContext & = {});
};

struct PrintTensor : Program {
  PrintTensor(const Tensor &tensor, const DebugContext & = {}) : PrintTensor("", tensor) {}
  PrintTensor(const std::string &title, const Tensor &tensor, const DebugContext & = {});
};

struct Block : Program {
  Block(const Program &body, const DebugContext & = {});
};

// Every step is in lockstep already, and every variable is always live.
struct Sync : Program {
  Sync(SyncType, const DebugContext & = {}) {}
};
struct WriteUndef : Program {
  WriteUndef(const Tensor &, const DebugContext & = {}) {}
};

} // namespace program
} // namespace poplar
