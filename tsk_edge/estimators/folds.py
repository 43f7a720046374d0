from tsk_edge.tables.folds import Scheme as Scheme
from tsk_edge.tables.folds import Split as Split
