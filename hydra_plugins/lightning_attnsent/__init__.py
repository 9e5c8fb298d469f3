"""Hydra takes a sweeper only if its class is defined in the `hydra_plugins` namespace."""

from lightning_attnsent.integrations import sweepers


class Grid(sweepers.Grid):
    pass


class Search(sweepers.Search):
    pass
