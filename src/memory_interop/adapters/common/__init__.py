"""What the adapters share. It needs no framework."""
