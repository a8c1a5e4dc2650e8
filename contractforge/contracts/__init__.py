"""What users write: the models of the contract format, and loading them from files. Imports no engine."""
