from fixtures import command, probes_on_the_path  # noqa: F401
