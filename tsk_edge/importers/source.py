# MOVED
from tsk_edge.persistence import rule_base_of as rule_base_from  # noqa: F401
