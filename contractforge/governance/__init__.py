"""Annotations and access: desired against actual gives a plan, and a catalog carries it out."""
