"""The intermediate representation that every pass reads and writes."""
