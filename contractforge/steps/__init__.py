"""The lifecycle. Each step is one function that takes a bundle, leaves evidence and returns a typed result."""
