"""Many runs: searching for settings and comparing the results."""
