#include "link.hpp"

#include <cstddef>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

extern "C" char **environ;
extern "C" const char *const ipu_emulator_command[]; // written by host/prefix.py

namespace poplar::detail {

Link::Link() : parent(getpid()) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
    refuse<runtime_error>("cannot start the emulator: ", std::strerror(errno));
  for (int end : ends)
    fcntl(end, F_SETFD, FD_CLOEXEC);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], 0);
  const int error = posix_spawn(&process, ipu_emulator_command[0], &actions, nullptr,
                                const_cast<char *const *>(ipu_emulator_command), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  channel = ends[0];
  if (error) {
    close(channel);
    refuse<runtime_error>("cannot start the emulator with ", ipu_emulator_command[0], ": ",
                          std::strerror(error), ". If Python has moved, build this program again");
  }
}

Link::~Link() {
  if (getpid() == parent)
    shutdown(channel, SHUT_RDWR);
  close(channel);
  while (getpid() == parent && waitpid(process, nullptr, 0) < 0 && errno == EINTR) {
  }
}

// What the emulator has found must not be lost in a catch block.
[[noreturn]] static void endProgram(const string &message, int status) {
  std::cout.flush();
  std::fflush(nullptr);
  std::cerr << "ipu-emulator: " << message << std::endl;
  _exit(status);
}

void Link::lost() { endProgram("the emulator's process ended unexpectedly", 2); }

void Link::send(const string &words, std::string_view payload) {
  const std::uint64_t sizes[] = {words.size(), payload.size()};
  const string head = string(reinterpret_cast<const char *>(sizes), sizeof sizes) + words;
  for (std::string_view rest : {std::string_view(head), payload})
    while (!rest.empty()) {
      const ssize_t sent = ::send(channel, rest.data(), rest.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno != EINTR)
        lost();
      rest.remove_prefix(std::max<ssize_t>(sent, 0));
    }
}

string Link::receive(size_t size) {
  string bytes(size, 0);
  for (size_t have = 0; have < size;) {
    const ssize_t got = read(channel, &bytes[have], size - have);
    if (!got || (got < 0 && errno != EINTR))
      lost();
    have += std::max<ssize_t>(got, 0);
  }
  return bytes;
}

[[noreturn]] static void throwFor(const string &check, const string &message) {
  if (check == "memory")
    throw graph_memory_allocation_error(message);
  if (check == "compile")
    throw graph_program_compilation_error(message);
  if (check == "unknown-vertex")
    throw unknown_vertex_type(message);
  if (check == "unknown-field")
    throw unknown_field(message);
  if (check == "unconnected")
    throw graph_connection_error(message);
  if (check == "unmapped")
    throw invalid_tile_mapping(message);
  if (check == "type")
    throw type_error(message);
  if (check == "stream")
    throw stream_connection_error(message);
  throw poplar_error(message);
}

string Link::ask(const string &request, std::string_view payload) {
  if (busy || getpid() != parent)
    refuse("an Engine cannot be used in its own callback, after that has thrown, or after a fork");
  busy = true;
  send(request, payload);
  for (;;) {
    std::uint64_t sizes[2];
    std::memcpy(sizes, receive(sizeof sizes).data(), sizeof sizes);
    string kind, name;
    std::istringstream(receive(sizes[0])) >> kind >> name;
    string bytes = receive(sizes[1]);
    if (kind == "print" || kind == "tensor" || kind == "note") {
      *(kind == "print" ? printed : kind == "tensor" ? tensors : &std::cerr) << bytes << std::flush;
    } else if (kind == "fetch" || kind == "put") {
      const Connection &connection = streams.at(unquote(name));
      std::vector<std::max_align_t> aligned(connection.bytes / sizeof(std::max_align_t) + 1);
      std::memcpy(aligned.data(), bytes.data(), bytes.size());
      connection.move(aligned.data());
      if (kind == "fetch")
        send("", {reinterpret_cast<const char *>(aligned.data()), connection.bytes});
    } else if (kind == "exit") {
      endProgram(bytes, std::stoi(name));
    } else {
      busy = false;
      if (kind == "error")
        throwFor(name, bytes);
      return bytes;
    }
  }
}

} // namespace poplar::detail
