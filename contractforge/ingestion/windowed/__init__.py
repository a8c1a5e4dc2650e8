"""Loading by windows of time: `plan` chooses a run's windows, and `load` loads one of them."""
