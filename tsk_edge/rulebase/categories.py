# MOVED
from tsk_edge.rulebase.names import FEW_WORDS as FEW_WORDS
from tsk_edge.rulebase.names import Category as Category
from tsk_edge.rulebase.names import assign_codes as assign_codes
from tsk_edge.rulebase.names import code_finder as code_finder
