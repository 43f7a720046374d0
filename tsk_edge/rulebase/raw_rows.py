# MOVED
from tsk_edge.rulebase.rows import as_windows as as_windows
from tsk_edge.rulebase.rows import check_raw_cells as check_raw_cells
from tsk_edge.rulebase.rows import checked_raw_rows as checked_raw_rows
from tsk_edge.rulebase.rows import checked_windows as checked_windows
