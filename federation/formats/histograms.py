"""The format in which the hub stores a hospital's intensity histograms, and REST serves them."""

from typing import Annotated

from pydantic import Field

from federation.formats.results import Record


class HistogramsRecord(Record):
    """Each histogram has the fraction of pixels in each bin, from black to white."""

    image_count: Annotated[int, Field(alias="images")]
    inverted_count: Annotated[int, Field(alias="inverted")]
    raw: Annotated[list[float], Field(alias="stored")]
    preprocessed: Annotated[list[float], Field(alias="cleaned")]
    standardised: Annotated[list[float], Field(alias="levelled")]
