"""Transforms, quality, schema policy and write modes, each written once for every engine."""
