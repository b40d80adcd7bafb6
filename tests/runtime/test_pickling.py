"""A notebook's kernels go to other processes by value, with their source."""

import subprocess
import sys

import pytest

NOTEBOOK = '''\
import linecache, pickle, sys

def cell(text, numbers=iter(range(9))):
    """As IPython runs one."""
    name = f"/tmp/ipykernel_0/{next(numbers)}.py"
    linecache.cache[name] = len(text), None, text.splitlines(True), name
    exec(compile(text, name, "exec"), globals())

cell("""from __future__ import annotations
from typing import NamedTuple
import numpy as np, gpubuild as gb
Byte = gb.u8
class Pair(NamedTuple):
    a: gb.i32
    b: gb.i32
def wrapped(value):
    low: Byte = value
    return low
""")
DEFINITION = """from __future__ import annotations
@gb.kernel(exact=True)
def total(pairs: gb.Array[Pair]) -> int:
    found = 0
    for i in gb.forall(len(pairs)):
        found += wrapped(pairs[i].a * pairs[i].b + {})
    return found
"""
pairs = np.array([(20, 20), (1, 1)], gb.dtype(Pair))
'''
WORKERS = {
    "joblib": """
from joblib import Parallel, delayed
run = lambda kernel: Parallel(2)([delayed(kernel)(pairs)])[0]
""",
    "distributed": """
from distributed import Client
client = Client(n_workers=1, threads_per_worker=1, dashboard_address=None, host="127.0.0.1")
run = lambda kernel: client.submit(lambda: kernel(pairs), pure=False).result()
""",
}
USE = """
for extra in (0, 1):
    cell(DEFINITION.format(extra))
    print("result", run(total))
assert pickle.loads(pickle.dumps(total)) is total
"""


@pytest.mark.long
@pytest.mark.parametrize("library", WORKERS)
def test_workers_run_the_newest_definition(library, cpu):
    pytest.importorskip(library)
    script = NOTEBOOK + WORKERS[library] + USE
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout == f"result {400 % 256 + 1}\nresult {401 % 256 + 2}\n"
