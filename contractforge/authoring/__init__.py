"""Help with writing contracts: starter bundles, and JSON Schemas for editors."""
