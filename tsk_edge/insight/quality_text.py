# MOVED
from tsk_edge.insight.quality import unanswered_text as unanswered_text
