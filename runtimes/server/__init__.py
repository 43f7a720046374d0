"""The inference server, in the [serve] extra."""
