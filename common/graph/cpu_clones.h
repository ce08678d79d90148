#pragma once

// Compiles a function once for each instruction set that is named, and has the loader pick one. The
// loader would crash in a build with the thread sanitizer, which it has not started by then.
#ifdef __SANITIZE_THREAD__
#define CLEAVE_CPU_CLONES(...)
#else
#define CLEAVE_CPU_CLONES(...) [[gnu::target_clones(__VA_ARGS__, "default")]]
#endif
