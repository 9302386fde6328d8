// Ending a run: every fault fills in the report and ends the worker process.
#pragma once

#include "image.hpp"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

#define EXPORT extern "C" __attribute__((visibility("default")))

EXPORT volatile unsigned __ipu_worker, __ipu_site;
volatile unsigned __ipu_worker;
volatile unsigned __ipu_site; // the last line of the user's source that was seen to run

static volatile i64 verticesStarted;

static int channel; // the socket to the user's process

static Report &report() { return *at<Report>(now.settings->report); }

[[noreturn]] static void fail(Problem problem, const char *text = "", i64 detail = 0) {
  if (now.settings) {
    Report &out = report();
    out.problem = problem;
    out.group = now.group ? now.group->id : -1;
    out.vertex = now.vertex;
    out.worker = __ipu_worker;
    out.site = __ipu_site;
    out.detail = detail;
    strncpy(out.text, text, sizeof out.text - 1);
  }
  _exit(1);
}

// A hang is measured in processor time, so a busy machine cannot cause one.
constexpr i64 TICK_MS = 100;

static void onTick(int) {
  static i64 seen, ticks;
  const bool inCodelet = now.settings && now.vertex >= 0;
  ticks = inCodelet && seen == verticesStarted ? ticks + 1 : 0;
  seen = verticesStarted;
  if (inCodelet && ticks * TICK_MS >= now.settings->timeoutMs)
    fail(HANG);
  static const pid_t parent = getppid();
  if (getppid() != parent)
    _exit(1);
}

static void onCrash(int number) { fail(SIGNAL, "", number); }

// Waits while the user's process makes one of the program's copies to or from a stream.
static void callHost(i64 transfer) {
  report().detail = transfer;
  char signal = 1;
  if (write(channel, &signal, 1) != 1 || read(channel, &signal, 1) != 1)
    _exit(1);
}

EXPORT void ipu_install_handlers(int socket) {
  channel = socket;
  static char spare[1 << 16];
  stack_t stack = {};
  stack.ss_sp = spare;
  stack.ss_size = sizeof spare;
  sigaltstack(&stack, nullptr);
  struct sigaction action = {};
  action.sa_flags = SA_ONSTACK | SA_RESTART;
  action.sa_handler = onCrash;
  const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
  for (int number : crashes)
    sigaction(number, &action, nullptr);
  action.sa_handler = onTick;
  sigaction(SIGPROF, &action, nullptr);
  onTick(0);
  const itimerval timer = {{0, TICK_MS * 1000}, {0, TICK_MS * 1000}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

// The codelet's calls to the C library's functions of these names arrive here.
EXPORT int __ipu_printf(const char *format, ...) {
  Report &out = report();
  const i64 room = sizeof out.output - out.printed;
  va_list arguments;
  va_start(arguments, format);
  const int length = vsnprintf(out.output + out.printed, room, format, arguments);
  va_end(arguments);
  if (length > 0)
    out.printed += length < room ? length : room - 1;
  return length;
}
EXPORT int __ipu_puts(const char *text) { return __ipu_printf("%s\n", text); }
EXPORT int __ipu_putchar(int letter) { return __ipu_printf("%c", letter), letter; }
EXPORT void __ipu_abort() { fail(STOPPED, "called abort() or exit()"); }
EXPORT void __ipu_assert(const char *condition) {
  char text[800];
  snprintf(text, sizeof text, "failed the assertion `%s`", condition);
  fail(STOPPED, text);
}

EXPORT void __ipu_zero_divisor(unsigned site) {
  __ipu_site = site ? site : __ipu_site;
  fail(STOPPED, "divided an integer by zero");
}
EXPORT void __ipu_unreachable() {
  fail(STOPPED, "left a function without returning a value, or reached unreachable code");
}
