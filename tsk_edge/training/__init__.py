"""The torch modules and the algorithms that fit them."""
