"""Rule bases from models that were put together elsewhere."""
