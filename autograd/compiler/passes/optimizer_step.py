"""Turn a loss and its gradient into a training step, which outputs new weights and states."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import chain

import numpy as np

from autograd.compiler.ir.node import IRNode, as_node, broadcast, check_finite, input_node
from autograd.compiler.ir.opcodes import Opcode, StatusFlag
from autograd.compiler.ir.program import IRProgram
from autograd.compiler.ir.rewrite import topological_sort
from autograd.compiler.ir.shape_ops import concat, reduce_columns, select_columns, zeros
from autograd.compiler.ir.verifier import compiler_pass
from autograd.core import ops
from autograd.core.parameter_array import ParameterArray
from autograd.core.parameter_list import Parameters
from autograd.core.value import Value
from autograd.core.vector import Array, Vector

Groups = Sequence[tuple[Parameters, Sequence[str]]]  # weights, and their hyperparameters' names
UpdateRule = Callable[..., Sequence[IRNode | float]]
MIN_SEPARATE_ARRAY = 4096  # an array this large has its own update, fused with its gradient's sum


class OptimizerSpec:
    """An update rule, and the layout of the input "weights": all weights, then each group's states.

    The program's result is the loss, then the metrics, then the next contents of `buffers`.
    A weight is updated if the loss depends on it, or if it is among `always_updated`.
    For each group, `columns` lists those weights' offsets in the input, and `order` lists their
    indices in the group. States are stored in the order of `columns`.
    """

    def __init__(
        self,
        result: IRNode,
        weight_inputs: Mapping[IRNode, ParameterArray | Vector],
        groups: Groups,
        state_counts: Sequence[int],
        rule: UpdateRule,
        buffers: Sequence[ParameterArray] = (),
        always_updated: Sequence[Value] = (),
        compute_clip_factor: Callable[[IRNode], IRNode] | None = None,
    ) -> None:
        self.inputs, self.state_counts, self.rule = list(weight_inputs), state_counts, rule
        self.setting_names = [names for _, names in groups]
        self.compute_clip_factor = compute_clip_factor
        inputs_by_id = {id(part): node for node, part in weight_inputs.items()}
        self.buffer_inputs = [inputs_by_id[id(buffer)] for buffer in buffers]
        self.result_count = result.width - sum(buffer.size for buffer in buffers)
        parts = list(weight_inputs.values())
        for trained, _ in groups:
            trained.check_no_stale_values(
                value for part in parts if isinstance(part, Vector) for value in part
            )

        def find_indices(weights: Parameters) -> Array:
            return np.concatenate([np.empty(0, int), *weights.find_indices(parts)])

        ancestors = _find_differentiable_ancestors(select_columns(result, [0]))
        widths = [node.width for node in self.inputs]
        is_used = np.repeat(np.array([node in ancestors for node in self.inputs], bool), widths)
        is_updated = is_used | (find_indices(Parameters(always_updated)) >= 0)
        indices = [np.where(is_updated, find_indices(trained), -1) for trained, _ in groups]
        self.columns = [np.flatnonzero(group_indices >= 0) for group_indices in indices]
        self.order = [x[columns] for x, columns in zip(indices, self.columns)]
        self.used_indices = [x[is_used & (x >= 0)] for x in indices]  # in each group
        self.is_trained = np.max(indices, axis=0) >= 0
        self.trained_inputs = [
            node
            for node in self.inputs
            if self.is_trained[node.buffer.offset :][: node.width].any()
        ]
        self.weight_count = len(self.is_trained)
        state_sizes = [count * len(x) for count, x in zip(state_counts, self.columns)]
        self.size = self.weight_count + sum(state_sizes)


@compiler_pass
def add_optimizer_step(program: IRProgram, spec: OptimizerSpec) -> IRProgram:
    """Turn the outputs "result" and "gradient" into those of a step.

    They are "loss" (with the metrics), "weights", "states", "gradient", which holds each group's
    `columns` in turn, and the "clip factor" by which the rule's gradient was scaled, if any.
    """
    result = program.get_output()
    full_gradient = _pad_gradient(program.get_output("gradient"), spec)
    large_inputs = [node for node in spec.trained_inputs if node.width >= MIN_SEPARATE_ARRAY]
    boundaries = [node.buffer.offset + end for node in large_inputs for end in (0, node.width)]
    spans = [_split_into_ranges(columns, boundaries) for columns in spec.columns]
    gradients = {span: select_columns(full_gradient, span) for span in chain(*spans)}
    parts = {"gradient": list(gradients.values())}
    if spec.compute_clip_factor and gradients:
        norm = check_finite(StatusFlag.NOT_FINITE, _compute_norm(list(gradients.values())))
        factor = spec.compute_clip_factor(norm)
        parts["clip factor"] = [factor]
        gradients = {span: gradient * factor for span, gradient in gradients.items()}

    # The parts of two outputs, by their offset in the input "weights".
    weights = input_node("weights", None, spec.weight_count)
    new_weights = _build_untrained_weights(weights, result, spec)
    new_states: dict[int, IRNode] = {}
    state_offset, setting_offset = spec.weight_count, 0
    for names, group_spans, state_count in zip(spec.setting_names, spans, spec.state_counts):
        settings = {
            name: input_node("settings", None, 1, offset)
            for offset, name in enumerate(names, setting_offset)
        }
        group_size = sum(map(len, group_spans))
        offsets = state_offset + group_size * np.arange(state_count)
        setting_offset += len(names)
        state_offset += state_count * group_size
        for span in group_spans:
            states = [input_node("weights", None, len(span), k) for k in offsets.tolist()]
            results = spec.rule(select_columns(weights, span), gradients[span], states, **settings)
            updated = [broadcast(as_node(x), None, len(span)) for x in results]
            new_weights[span.start] = check_finite(StatusFlag.NOT_FINITE, *updated, gradients[span])
            new_states.update(zip(offsets.tolist(), updated[1:], strict=True))
            offsets += len(span)
    loss = check_finite(StatusFlag.NOT_FINITE, select_columns(result, [0]))
    metrics = [select_columns(result, [column]) for column in range(1, spec.result_count)]
    parts |= {
        "loss": [loss, *metrics],
        "weights": [new_weights[offset] for offset in sorted(new_weights)],
        "states": [new_states[offset] for offset in sorted(new_states)],
    }
    return program.with_outputs({name: concat(nodes) for name, nodes in parts.items() if nodes})


def _build_untrained_weights(
    weights: IRNode, result: IRNode, spec: OptimizerSpec
) -> dict[int, IRNode]:
    """Return, by offset, each buffer's next contents and a copy of each frozen range."""
    parts, is_frozen, start = {}, ~spec.is_trained, spec.result_count
    for node in spec.buffer_inputs:
        contents = select_columns(result, range(start, start + node.width))
        parts[node.buffer.offset] = check_finite(StatusFlag.NOT_FINITE, contents)
        is_frozen[node.buffer.offset :][: node.width] = False
        start += node.width
    frozen_spans = _split_into_ranges(np.flatnonzero(is_frozen), [])
    return parts | {span.start: select_columns(weights, span) for span in frozen_spans}


def _compute_norm(vectors: Sequence[IRNode]) -> IRNode:
    """Return the Euclidean norm of the concatenation of `vectors`."""
    squares = [reduce_columns(x * x, [x.width]) for x in vectors]
    norm: IRNode = ops.sqrt(reduce_columns(concat(squares), [len(squares)]))
    return norm


def _find_differentiable_ancestors(root: IRNode) -> set[IRNode]:
    """Return the nodes that `root` depends on other than through `detach` or a comparison."""
    ancestors = {root}
    for node in reversed(topological_sort([root])):
        is_elementwise = node.opcode is Opcode.ELEMENTWISE
        stops_gradient = is_elementwise and (node.op is ops.detach or node.op.is_predicate)
        if node in ancestors and not stops_gradient:
            ancestors.update(node.operands)
    return ancestors


def _pad_gradient(gradient: IRNode, spec: OptimizerSpec) -> IRNode:
    """Insert zeros for the inputs that are not trained, so that columns are weight offsets."""
    parts, start, trained_inputs = [], 0, set(spec.trained_inputs)
    for node in spec.inputs:
        if node in trained_inputs:
            parts.append(select_columns(gradient, range(start, start + node.width)))
            start += node.width
        elif node.width:
            parts.append(zeros(node.width))
    return concat(parts or [zeros(1)])


def _split_into_ranges(columns: Array, boundaries: list[int]) -> list[range]:
    """Split ascending columns into consecutive ranges, and also at each boundary."""
    gaps = np.flatnonzero(np.diff(columns) != 1) + 1
    segments = np.split(columns, np.union1d(gaps, np.searchsorted(columns, boundaries)))
    return [range(int(x[0]), int(x[-1]) + 1) for x in segments if len(x)]
