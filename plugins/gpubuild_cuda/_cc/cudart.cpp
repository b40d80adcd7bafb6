// The CUDA runtime API, for programs that `gpubuild cc` links. It knows the API's structs and error
// states, and hands memory, launches and events to gpubuild_runtime._cudart, in a Python that it starts.
// It needs nothing of the C++ library, so that gcc can link it.
#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cuda_runtime.h"

// Each part may use those before it.
#include "cudart/bridge.h"
#include "cudart/memory.h"
#include "cudart/textures.h"
#include "cudart/devices.h"
#include "cudart/streams.h"
#include "cudart/launches.h"
#include "cudart/hints.h"
