"""DICOM objects in the source study: the picture, the names on its images, the report and the masks."""
