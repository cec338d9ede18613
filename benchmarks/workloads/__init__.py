"""What is computed: sizes, data and initial weights, identical for every framework."""
