# MOVED
from tsk_edge.rulebase.model import Readable as Readable
