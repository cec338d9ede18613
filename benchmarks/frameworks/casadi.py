"""CasADi: its virtual machine, and in the variant "compile" its generated C."""

import contextlib
import os
import tempfile

import casadi
import numpy as np

from benchmarks.measure import repeat_call


def prepare_ode(workload, variant):
    inputs = casadi.SX.sym("inputs", 6)
    error = workload.compute_error(casadi.vertsplit(inputs))
    result = casadi.vertcat(error, casadi.gradient(error, inputs))
    function = casadi.Function("ode", [inputs], [result], {"cse": True})
    if variant == "compile":
        function = _compile_to_c(function)
    if workload.row_count > 1:
        function = function.map(workload.row_count, "thread", os.cpu_count())
    # A buffer avoids converting the arrays in each call.
    buffer, evaluate = function.buffer()
    results = np.empty((workload.row_count, 7))
    buffer.set_arg(0, memoryview(workload.inputs))
    buffer.set_res(0, memoryview(results))

    def compute_gradient(keep_alive):
        evaluate()
        return results

    return repeat_call(compute_gradient, (function, buffer))


def _compile_to_c(function):
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        options = {"flags": ["-O1", "-march=native"], "cleanup": False}
        return casadi.external("ode", casadi.Importer(function.generate(), "shell", options))
