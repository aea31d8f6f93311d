"""The operators of `npx.image` are those of `nd.image`, so two cases of each show that they work on `np` arrays."""

import dataclasses

from tests.optable import image

ROWS = [
    dataclasses.replace(row, names=f"npx.{row.name}", cases=row.cases[:2], errors=[])
    for row in image.ROWS
    if row.name.startswith("image.")
]
