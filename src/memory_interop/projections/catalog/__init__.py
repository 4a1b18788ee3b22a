"""The catalog: a few fields of every event, kept by column, so that a question about them need not read the log."""
