"""Normal equations for an image, without ever forming a pixels-by-parameters matrix.

Most parameters change the image by a sum of outer products, a row pattern times a column pattern.
The overlap of two such products is the overlap of their rows times that of their columns.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from leafwise.types import Array


@dataclass
class Jacobian:
    size: int  # parameters
    _products: list[tuple[Array, Array, Array]] = field(default_factory=list)
    _images: list[tuple[Array, Array]] = field(default_factory=list)

    def add_products(self, parameters: Array, rows: Array, columns: Array) -> None:
        """n outer products of `rows` (n or 1, rows) and `columns` (n, columns); several may share a parameter."""
        self._products.append((parameters, rows, columns))

    def add_images(self, parameters: Array, images: Array | list[Array]) -> None:
        self._images.append((parameters, np.asarray(images)))

    def normal_equations(self, residual: Array, valid: Array, smoothing: Array | None) -> tuple[Array, Array]:
        """JᵀJ and Jᵀr, after smoothing along the rows by this matrix.

        Products are not cut to the valid pixels in their own overlaps, which only damps their steps.
        """
        owners, rows, columns = map(np.concatenate, zip(*self._products, strict=True))
        starts = np.cumsum([0, *(len(each) for _, each, _ in self._products)])
        row_of = np.concatenate(
            [
                start + np.arange(len(own)) % len(each)
                for start, (own, each, _) in zip(starts, self._products, strict=False)
            ]
        )
        places, images = map(np.concatenate, zip(*self._images, strict=True))
        images = np.concatenate([images, residual[None]]) * valid
        if smoothing is not None:
            columns, images = columns @ smoothing, images @ smoothing
        gather = csr_array((np.ones(len(owners)), (owners, np.arange(len(owners)))), (self.size + 1, len(owners)))
        places, flat = np.r_[places, self.size], images.reshape(len(images), -1)
        crossed = gather @ np.column_stack([np.einsum("nc,nc->n", (rows @ image)[row_of], columns) for image in images])
        gram = gather @ (gather @ ((rows @ rows.T)[row_of][:, row_of] * (columns @ columns.T))).T
        gram[:, places] += crossed
        gram[places] += crossed.T
        gram[np.ix_(places, places)] += flat @ flat.T
        return gram[:-1, :-1], gram[:-1, -1]
