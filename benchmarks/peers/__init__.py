"""What a skilled user would write instead: typed shapes, layouts and PCC, as Parquet partitioned by op.

They know the night's eight columns in advance, and compute no ids, typed attributes or history.
"""

COLUMNS = ["op", "input_shapes", "input_layouts", "attributes", "output_shapes", "output_layouts", "pcc", "atol"]
SHAPE = r"tensor<\[([\d,]*?),?([a-z]\w*)\]>"
LAYOUT = r"mapping_from: \(([^)]*)\), mapping_to: \(([^)]*)\), memory_config: \((\d+), (\d+), '([^']*)', '([^']*)'\)"
LAYOUT_FIELDS = ["mapping_from", "mapping_to", "rows", "columns", "element", "space"]
