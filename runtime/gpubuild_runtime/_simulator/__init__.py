"""The device `python`, which runs a Python kernel's own source in CPython. See docs/debugging.md.

| Module | Job |
|---|---|
| `launch` | checks the arguments, and runs the grid's blocks in order |
| `threads` | runs a block's threads one at a time, switching at barriers and warp operations |
| `rewriting`, `evaluation` | recompile a function so that its operators and calls come here |
| `numbers`, `maths` | the language's number rules, and its functions of numbers |
| `arrays`, `whole_arrays`, `races` | memory, expressions of arrays, and the detection of races |
| `intrinsics` | positions, shared memory, atomics and collectives |
"""
