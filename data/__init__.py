"""The bundled sample, shipped as `lightning_attnsent.sample`."""
