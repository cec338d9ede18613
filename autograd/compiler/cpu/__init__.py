"""The CPU back end: lowering, scheduling and buffer assignment."""
