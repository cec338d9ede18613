"""Functions of Values: mathematics, derivatives, fixed points, random numbers and checks."""
