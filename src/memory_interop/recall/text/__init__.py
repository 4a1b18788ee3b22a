"""What a text says: its words, language, dates and kinds of sentence."""
