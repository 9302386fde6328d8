// The part of libpva that lists the blocks of a run. All cycles are the emulator's estimates.
#pragma once
#pragma GCC system_header

#include "basics.hpp"

namespace pva {

struct Program {
  enum class Type { Block, OnTileExecute, StreamCopyBegin, StreamCopyMid, StreamCopyEnd };
  std::string name() const { return label; }
  Type type() const { return kind; }
  std::string label;
  Type kind;
};

// The emulator has no profiling buffer to flush or to overflow, and does not time streams.
struct Block {
  std::shared_ptr<Program> program() const { return what; }
  unsigned tile() const { return where; }
  std::uint64_t cyclesFrom() const { return from; }
  std::uint64_t cyclesTo() const { return to; }
  bool isCommon() const { return true; }
  bool isStreamCopy() const { return false; }
  bool isBlockFlush() const { return false; }
  bool isOverflow() const { return false; }
  std::shared_ptr<Program> what;
  unsigned where;
  std::uint64_t from, to;
};

struct ExecutionReport {
  std::vector<Block> blocks(unsigned tile) const;
  std::vector<Block> all;
};

struct Report {
  const ExecutionReport &execution() const { return run; }
  ExecutionReport run;
};

} // namespace pva
