"""Knowledge distillation: a stronger model labels made-up rows, from which the rules learn beside the real ones."""
