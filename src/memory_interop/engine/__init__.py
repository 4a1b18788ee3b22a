"""The engine that runs requests on a log in this process."""
