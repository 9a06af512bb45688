"""The scan in standard ONNX operators, so that any runtime can run an exported file, if slowly."""

import onnx.parser

from lfrt.kernels.scan_node import DOMAIN, SCAN

OPSET = 19


def _loop(index: int) -> str:
    """Adds one of the four loops' offsets to every path's token table, the fastest loop first."""
    return f"""
        column{index} = Constant <value_ints = [{index}]> ()
        size{index} = Gather <axis = 1> (all_sizes, column{index})
        stride{index} = Gather <axis = 1> (all_strides, column{index})
        ahead{index} = Mod (rest{index + 1}, size{index})
        rest{index} = Div (rest{index + 1}, size{index})
        last{index} = Sub (size{index}, one)
        behind{index} = Sub (ahead{index}, last{index})
        backwards{index} = Less (stride{index}, zero)
        digit{index} = Where (backwards{index}, behind{index}, ahead{index})
        offset{index} = Mul (digit{index}, stride{index})
        table{index} = Add (table{index + 1}, offset{index})
    """


def _in_scan_order(name: str) -> str:
    """(batch, tokens, paths, k) to (length, batch, sequences, paths, k)."""
    return f"""
        {name}_flat = Reshape ({name}_wide, by_entry)
        {name}_visited = Gather <axis = 1> ({name}_flat, entries)
        {name}_steps = Transpose <perm = [2, 0, 1, 3, 4]> ({name}_visited)
    """


# The weight as it is, or, where dt has a value for each channel, spread along a diagonal.
_PROJECTION = """
    rank = Shape <start = 1, end = 2> (dt_weight)
    channels = Shape <start = 2> (dt_weight)
    projection_shape = Concat <axis = 0> (dt_width, channels)
    blank = ConstantOfShape (projection_shape)
    diagonal = EyeLike (blank)
    is_low_rank = Equal (rank, dt_width)
    everywhere = Cast <to = 1> (is_low_rank)
    kept_weights = Max (diagonal, everywhere)
    projection = Mul (dt_weight, kept_weights)
"""

# In the step, axes are (batch, sequences, paths, states, channels).
_BODY = f"""
<domain: "{DOMAIN}", opset_import: ["" : {OPSET}]>
{SCAN} <sizes, strides, length, plugin_namespace, plugin_version> (x, dt, bc, dt_weight, dt_bias, a, d) => (y)
{{
    zero = Constant <value_int = 0> ()
    one = Constant <value_int = 1> ()
    any = Constant <value_ints = [-1]> ()
    axis0 = Constant <value_ints = [0]> ()
    axis1 = Constant <value_ints = [1]> ()
    axis2 = Constant <value_ints = [2]> ()
    four_wide = Constant <value_ints = [-1, 4]> ()
    flat_sizes = Constant <value_ints: ints = @sizes> ()
    flat_strides = Constant <value_ints: ints = @strides> ()
    steps = Constant <value_int: int = @length> ()

    all_sizes = Reshape (flat_sizes, four_wide)
    all_strides = Reshape (flat_strides, four_wide)
    first_sizes = Gather (all_sizes, zero)
    tokens = ReduceProd <keepdims = 0> (first_sizes)
    rest4 = Range (zero, tokens, one)
    table4 = Identity (zero)
    {"".join(_loop(index) for index in (3, 2, 1, 0))}
    table = Transpose (table0)
    path_count = Shape <start = 1> (table)
    paths = Squeeze (path_count)
    path_indices = Range (zero, paths, one)
    length_axis = Unsqueeze (steps, axis0)
    by_sequence = Concat <axis = 0> (any, length_axis, path_count)
    visits = Reshape (table, by_sequence)
    first_entries = Mul (visits, paths)
    entries = Add (first_entries, path_indices)
    entry_count = Mul (tokens, path_count)
    by_entry = Concat <axis = 0> (axis0, entry_count, any)

    x_wide = Cast <to = 1> (x)
    dt_wide = Cast <to = 1> (dt)
    bc_wide = Cast <to = 1> (bc)
    x_visited = Gather <axis = 1> (x_wide, visits)
    x_steps = Transpose <perm = [2, 0, 1, 3, 4]> (x_visited)
    {_in_scan_order("dt")}
    {_in_scan_order("bc")}
    dt_by_path = Transpose <perm = [3, 0, 1, 2, 4]> (dt_steps)
    dt_width = Shape <start = 4> (dt_steps)
    rows_by_path = Concat <axis = 0> (path_count, any, dt_width)
    dt_rows = Reshape (dt_by_path, rows_by_path)
    {_PROJECTION}
    projected_rows = MatMul (dt_rows, projection)
    projected_entries = Transpose <perm = [1, 0, 2]> (projected_rows)
    steps_shape = Shape (x_steps)
    projected = Reshape (projected_entries, steps_shape)
    raw = Add (projected, dt_bias)
    deltas = Softplus (raw)
    drives = Mul (deltas, x_steps)
    b_steps, c_steps = Split <axis = 4, num_outputs = 2> (bc_steps)
    axis4 = Constant <value_ints = [4]> ()
    all_deltas = Unsqueeze (deltas, axis4)
    all_drives = Unsqueeze (drives, axis4)
    all_b = Unsqueeze (b_steps, any)
    all_c = Unsqueeze (c_steps, axis4)

    sequences_shape = Shape <start = 1, end = 3> (x_steps)
    a_shape = Shape (a)
    state_shape = Concat <axis = 0> (sequences_shape, a_shape)
    first_state = ConstantOfShape (state_shape)
    last_state, all_outputs = Scan <num_scan_inputs = 4, body = step (state, delta, drive, b, c) => (next, output) {{
        exponent = Mul (delta, a)
        decay = Exp (exponent)
        kept = Mul (decay, state)
        added = Mul (b, drive)
        next = Add (kept, added)
        output = MatMul (c, next)
    }}> (first_state, all_deltas, all_drives, all_b, all_c)

    outputs = Transpose <perm = [1, 2, 0, 3, 4, 5]> (all_outputs)
    output_entries = Reshape (outputs, by_entry)
    visit_numbers = Unsqueeze (rest4, axis1)
    first_visits = Mul (visit_numbers, paths)
    visit_entries = Add (first_visits, path_indices)
    entries_by_token = ScatterElements (visit_entries, table, visit_entries)
    by_token = Gather <axis = 1> (output_entries, entries_by_token)
    scanned = ReduceSum <keepdims = 0> (by_token, axis2)
    skip_weight = ReduceSum <keepdims = 0> (d, axis0)
    skip = Mul (x_wide, skip_weight)
    y = Add (scanned, skip)
}}
"""


def scan_function() -> onnx.FunctionProto:
    return onnx.parser.parse_function(_BODY)
