"""Changing a contract safely: whom it breaks, whether the rows still agree, and the way back."""
