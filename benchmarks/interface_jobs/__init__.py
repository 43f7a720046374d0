"""What interfaces.py times. Each job works in the current folder."""
