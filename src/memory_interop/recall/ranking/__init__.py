"""From a query and the index to hits."""
