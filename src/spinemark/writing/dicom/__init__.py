"""DICOM objects in the source study: the picture, the names on its images, and the report."""
