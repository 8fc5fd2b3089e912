"""Read DICOM and raster files: headers, stored values and greyscale transforms."""
