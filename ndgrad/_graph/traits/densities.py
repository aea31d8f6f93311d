"""The traits of the probability densities."""

from ndgrad._graph.traits import describe
from ndgrad._graph.traits.aliases import LAWS

for _law in [*LAWS, "dirichlet"]:
    describe(f"random_pdf_{_law}", stored_as=f"_random_pdf_{_law}")
