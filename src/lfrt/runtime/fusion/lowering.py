"""Gives each node to the rule for its kind. A rule returns a view of each output, or None to leave the node alone."""

from collections.abc import Callable, Sequence

from lfrt.runtime.fusion import dense_rules, movement_rules, pointwise_rules
from lfrt.runtime.fusion.builder import Builder
from lfrt.runtime.fusion.static_graph import Node, StaticGraph
from lfrt.runtime.fusion.steps import Step
from lfrt.runtime.fusion.views import View

_RULES: dict[str, Callable[[Builder, Node], View | list[View] | None]] = {
    **movement_rules.RULES,
    **pointwise_rules.RULES,
    **dense_rules.RULES,
}


def lowered(graph: StaticGraph, nodes: Sequence[Node]) -> list[Step]:
    builder = Builder(graph)
    for node in nodes:
        is_static = all(name in graph.shapes or name in graph.constants for name in [*node.inputs, *node.outputs])
        made = _RULES[node.kind](builder, node) if is_static and node.kind in _RULES else None
        if made is None:
            builder.keep(node)
        else:
            builder.views |= zip(node.outputs, [made] if isinstance(made, View) else made, strict=True)
    if graph.output in builder.views:
        builder.shaped(builder.views[graph.output], graph.output)
    return builder.steps
