"""The internal API on which `nn` and `gnn` are built. It may change in any release."""

from autograd.batch.buffers import Buffer, BufferUpdates, collect_buffer_updates
from autograd.batch.collectives import reduce_over_batch
from autograd.batch.hops import Endpoint, HopIndex
from autograd.batch.ragged import group_rows_by_shape, stack_examples
from autograd.batch.segment_ops import (
    Rows,
    as_scalar,
    axis_scope,
    gather,
    map_rows,
    mean_over_rows,
    segment_reduce,
    sum_over_rows,
)
from autograd.batch.sparse_table import SparseTable, is_sparse_matrix, to_canonical_csr
from autograd.batch.tables import Feed, Index, Table
from autograd.compiler.api.batched import compile_rows, compute_table_gradients
from autograd.compiler.api.training_loop import CompiledTrainingLoop
from autograd.compiler.frontend.guards import Guard
from autograd.compiler.pipeline import normalize_dtype
from autograd.core.backpropagation import backpropagate
from autograd.core.context import call_in_scope, inference, is_inference, is_tracing
from autograd.core.errors import DataError
from autograd.core.graph import sort_nodes
from autograd.core.op import is_sequence
from autograd.core.operators import OperatorMixin
from autograd.core.parameter_list import Parameters
from autograd.core.provenance import register_library
from autograd.core.pytree import flatten_to_vector, unflatten
from autograd.core.signals import defer_sigint
from autograd.core.user_code import call_user_function
from autograd.core.value_array import ValueArray, as_array, reshape_vector
from autograd.core.vector import Array, as_vector, flatten_with_shape
from autograd.functional.checks import require_index
from autograd.functional.linear import affine
from autograd.functional.random import fork_rng, sample_uniform
from autograd.migration import register_former_modules
from autograd.view.activation_stats import collect_activation_stats
from autograd.view.notebook import format_module_html
from autograd.view.page.html_page import Page, render_document
from autograd.view.render import run_graphviz
from autograd.view.style import (
    MAX_HEAT_MAP_SIZE,
    SIGN_LEGEND,
    ColorScale,
    escape_label,
    format_card,
    format_heat_map,
    format_legend,
)

__all__ = [
    "sample_uniform",
    "sum_over_rows",
    "register_library",
    "register_former_modules",
    "Array",
    "Buffer",
    "BufferUpdates",
    "ColorScale",
    "CompiledTrainingLoop",
    "DataError",
    "Endpoint",
    "Feed",
    "Guard",
    "HopIndex",
    "Index",
    "OperatorMixin",
    "MAX_HEAT_MAP_SIZE",
    "Page",
    "Parameters",
    "Rows",
    "SparseTable",
    "SIGN_LEGEND",
    "Table",
    "ValueArray",
    "affine",
    "as_array",
    "as_scalar",
    "as_vector",
    "axis_scope",
    "backpropagate",
    "call_in_scope",
    "call_user_function",
    "collect_activation_stats",
    "collect_buffer_updates",
    "compile_rows",
    "defer_sigint",
    "escape_label",
    "flatten_to_vector",
    "flatten_with_shape",
    "fork_rng",
    "format_card",
    "format_heat_map",
    "format_legend",
    "format_module_html",
    "gather",
    "group_rows_by_shape",
    "inference",
    "is_inference",
    "is_sequence",
    "is_sparse_matrix",
    "is_tracing",
    "map_rows",
    "mean_over_rows",
    "normalize_dtype",
    "reduce_over_batch",
    "render_document",
    "require_index",
    "reshape_vector",
    "run_graphviz",
    "segment_reduce",
    "stack_examples",
    "sort_nodes",
    "compute_table_gradients",
    "to_canonical_csr",
    "unflatten",
]
