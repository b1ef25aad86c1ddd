#pragma once

/// Declares `name` as the bytes of the file at `path`, with a zero after them.
// clang-format off
#define GPUFERRY_EMBED(name, path)          \
  asm(".pushsection .rodata\n"              \
      ".balign 16\n"                        \
      ".hidden " #name "\n"                 \
      ".globl " #name "\n"                  \
      #name ":\n"                           \
      ".incbin \"" path "\"\n"              \
      ".byte 0\n"                           \
      ".popsection");                       \
  extern "C" const char name[]  // NOLINT(bugprone-macro-parentheses,modernize-avoid-c-arrays)
// clang-format on
