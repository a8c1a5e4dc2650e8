"""From a contract's source to a relation, the same way on every engine."""
