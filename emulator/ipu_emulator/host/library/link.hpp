// A process of the emulator's. host/server.py describes the conversation.
#pragma once

#include "record.hpp"

#include <string_view>
#include <sys/types.h>

namespace poplar::detail {

class Link {
public:
  struct Connection {
    size_t bytes; // of one transfer
    std::function<void(void *)> move;
  };

  Link();
  ~Link();
  Link(const Link &) = delete;

  // Serves the streams and the printing until the answer comes.
  string ask(const string &request, std::string_view payload = {});

  std::map<string, Connection> streams;
  std::ostream *printed = &std::cout, *tensors = &std::cerr;

private:
  int channel;
  pid_t process, parent;
  bool busy = false; // it stays so if a callback throws

  void send(const string &words, std::string_view payload);
  string receive(size_t size);
  [[noreturn]] void lost();
};

} // namespace poplar::detail
