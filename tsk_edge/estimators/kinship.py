from tsk_edge.tables.relations import originals as originals
