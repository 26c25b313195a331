"""Guards for Numba's private `_nrt` option and cache class, on which `kernel` relies for speed."""

import os
import subprocess
import sys

import numpy as np
from numba import njit

from webmine.core.base.kernel import KERNEL_OPTIONS

CACHED_KERNEL_SCRIPT = """
import sys
import numpy as np
from webmine.core.base.kernel import compile_cached

@compile_cached
def double_values(values):
    return values * 2

print(double_values(np.arange(3)).tolist(), "numba.np.linalg" in sys.modules)
"""


def sum_selected_array(first, second, mask):
    """Rebinding `array` in a loop needs reference counting that Numba cannot prune."""
    array, total = first, 0.0
    for is_selected in mask:
        if is_selected:
            array = second
        total += array[0]
    return total


def count_reference_operations(options):
    function = njit(**options)(sum_selected_array)
    assert function(np.array([1.0]), np.array([10.0]), np.array([False, True, False])) == 21
    llvm_ir = function.inspect_llvm(function.signatures[0])
    return llvm_ir.count("call void @NRT_incref")


def test_kernel_options_disable_reference_counting():
    assert count_reference_operations(KERNEL_OPTIONS | {"_nrt": True}) > 0
    assert count_reference_operations(KERNEL_OPTIONS) == 0


def test_cached_kernel_loads_without_importing_the_compiler(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(CACHED_KERNEL_SCRIPT)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    outputs = [subprocess.check_output([sys.executable, script], env=environment, text=True) for _ in range(2)]
    assert outputs == ["[0, 2, 4] True\n", "[0, 2, 4] False\n"]
